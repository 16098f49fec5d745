"""From a located request to the one that goes upstream. This is the exchange's one read."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from app import jsontext
from app.core import planner
from app.core.cuts import Summary
from app.core.plans import Plan, Refusal
from app.core.policy import Policy
from app.core.state import Outcome
from app.core.tokens import Measured, estimate
from app.dialects.context import render
from app.dialects.parsing import digest_of
from app.services import policies
from app.services.branches import Branch
from app.services.proxy.identity import Place
from app.services.proxy.incoming import Continuation, Incoming
from app.services.proxy.recalling import recall_for
from app.services.windows import Windows
from app.store import scopes
from app.store.database import Connection


@dataclass(slots=True)
class Lessons:
    """What earlier attempts at this request have brought."""

    refuses_usage: bool
    demands_thinking: bool
    refusal: Refusal | None = None
    unconfirmed_limit: int | None = None
    """What a doubtful overflow error stated. It becomes the model's window if a smaller request succeeds."""
    summary: Summary | None = None
    """Written for a conversation that is not stored yet."""
    summarizer_usage: list[Measured] = field(default_factory=list)


@dataclass(slots=True)
class Prepared:
    incoming: Incoming
    lessons: Lessons
    place: Place
    """The stored part of its history can no longer be read."""
    policy: Policy
    body: bytes
    outcome: Outcome
    """Still without the reply's usage."""
    tokens: int
    """The estimate for all that is sent."""
    scope_is_new: bool
    may_need_summary: bool
    worth_waiting: bool
    thinking_left_out: bool
    usage_added: bool


def plan_request(
    connection: Connection, windows: Windows, incoming: Incoming, place: Place, lessons: Lessons
) -> tuple[Branch, Plan, bool]:
    """Also tells whether the request's agent is new."""
    call, request = incoming.call, incoming.request
    layers = scopes.cascade(connection, call.workspace, call.agent)
    policy = policies.resolved(*layers, place.own_policy)
    if place.side:
        policy = policy.model_copy(update={"summarizer_model": None})
    branch = Branch(
        connection, place.history, place.conversation or place.donor, place.moves, lessons.summary
    )
    state = place.inherited.state
    if place.inherited.model != request.model:
        state = replace(state, fingerprint="")
    basis = Outcome(
        overhead=place.instructions.tokens() + request.tool_tokens,
        reply_cap=request.reply_cap,
        state=state,
    )
    window = windows.of(connection, request.model, policy.context_window)
    situation = branch.situation(place.history.last.turn, policy, window, basis)
    situation.refusal = lessons.refusal
    return branch, planner.plan(situation), not layers[-1]


def prepare(
    connection: Connection,
    windows: Windows,
    incoming: Incoming,
    place: Place,
    lessons: Lessons,
) -> Prepared:
    request, instructions = incoming.request, place.instructions
    dialect = request.dialect
    branch, plan, scope_is_new = plan_request(connection, windows, incoming, place, lessons)
    situation = plan.situation
    recall, quotation = recall_for(branch, place.shared, dialect, plan)
    outcome = Outcome(
        model=request.model,
        reply_cap=request.reply_cap,
        overhead=situation.overhead,
        instructions_digest=digest_of(instructions.encoded(), by_meaning=dialect.signs_thinking),
        tools_digest=digest_of(request.fields.get("tools", b"null"), by_meaning=True)
        if dialect.signs_thinking
        else "",
        state=replace(plan.state, recall=recall),
        hidden_turns=plan.hidden_turns,
        compaction_id=plan.manual_cut.id if plan.manual_cut else None,
    )
    # A client that resends its history answers for its own changes to the instructions and tools.
    signed_over = branch.signed_over(plan, outcome if isinstance(incoming.said, Continuation) else None)
    recalled = (place.history.turn_start(situation.current), quotation) if quotation else None
    outgoing = render(dialect, plan, recalled, None if lessons.demands_thinking else signed_over)

    added = dialect.asking_for_usage(request.fields) if request.stream and not lessons.refuses_usage else {}
    fields = {**request.fields, **added}
    if not (request.says_one_string and outgoing.bodies == request.bodies and not instructions.messages):
        fields[dialect.messages_field] = jsontext.join_array([*instructions.messages, *outgoing.bodies])
    if dialect.instructions_field and instructions.field is not None:
        fields[dialect.instructions_field] = instructions.field
    summarizes = situation.policy.effective_strategy == "summarize"
    return Prepared(
        incoming=incoming,
        lessons=lessons,
        place=place,
        policy=situation.policy,
        body=jsontext.join_object(fields),
        outcome=replace(outcome, shortened_messages=outgoing.shortened, prefix=outgoing.prefix),
        tokens=plan.tokens + (estimate(quotation) if quotation else 0),
        scope_is_new=scope_is_new,
        may_need_summary=summarizes or plan.lacks_summary or bool(plan.pending_cut or branch.job),
        worth_waiting=plan.worth_waiting and bool(situation.policy.summarizer_model),
        thinking_left_out=bool(outgoing.thinking_left_out),
        usage_added=bool(added),
    )

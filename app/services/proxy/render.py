"""The render step: building the upstream request's body from a plan."""

from dataclasses import dataclass

from msgspec.structs import replace

from app import jsontext
from app.core.planning.attachments import unsized_in
from app.core.planning.plan import Plan
from app.core.planning.state import ExchangeStats
from app.core.policy import Policy
from app.core.recall.selection import Recalled
from app.core.tokens import estimate
from app.dialects import breakpoints
from app.dialects.messages import marks
from app.dialects.messages.thinking import ThinkingFilter
from app.dialects.rendering import render_messages
from app.dialects.requests import Instructions, digest_of
from app.services.proxy.match import ConversationMatch
from app.services.proxy.parse import ParsedRequest
from app.services.runtime import Runtime
from app.services.snapshots import ConversationSnapshot


@dataclass(frozen=True, slots=True)
class UpstreamRequest:
    """The body that goes upstream, and what is stored if it is answered."""

    body: bytes
    match: ConversationMatch
    policy: Policy
    stats: ExchangeStats
    """The exchange's stats, which do not include the reply's usage yet."""
    tokens: int
    """The estimated size of everything that is sent."""
    unsized: dict[int, int]
    """By position, the estimates for the attachments and loaded tools that are sent for the first time."""
    may_need_summary: bool
    worth_waiting: bool
    """Whether the request should wait for a summary, because turns would otherwise be hidden without one."""
    thinking_left_out: bool
    usage_added: bool
    """Whether Cutline added a field that asks the stream to report its usage."""
    breakpoints_added: bool


def render(
    runtime: Runtime,
    request: ParsedRequest,
    found: ConversationMatch,
    snapshot: ConversationSnapshot,
    plan: Plan,
    recalled: Recalled,
) -> UpstreamRequest:
    """Build the body that goes upstream. Fields that the plan does not touch stay the client's own bytes."""
    dialect, instructions, policy = request.dialect, found.instructions, plan.input.policy
    signs_thinking_blocks = dialect.signs_thinking
    stats = ExchangeStats(
        model=request.model,
        reply_cap=request.reply_cap,
        overhead=plan.input.overhead,
        instructions_digest=instructions.digest(request.dialect),
        tools_digest=digest_of(request.fields.get("tools", b"null"), by_meaning=True)
        if signs_thinking_blocks
        else "",
        state=replace(plan.state, recall=recalled.chosen),
        hidden_turns=plan.hidden_turns,
        hidden_steps=plan.hidden_steps,
        window_number=request.sender.window_number(request.client.all_headers) if request.sender else 0,
        compaction_id=plan.manual_cut.id if plan.manual_cut else None,
        keeps_thinking=snapshot.keeps_thinking,
        opens_with_thinking=plan.input.opens_with_thinking,
        run=request.client.run,
        upstream=runtime.upstreams.serving(request.model).url if runtime.role == "private" else None,
    )
    thinking = None
    if signs_thinking_blocks:
        exchanges = None if snapshot.keeps_thinking else snapshot.exchanges
        # A client that resends its history is responsible for the effect that changing its instructions or
        # tools has on its thinking blocks.
        thinking = ThinkingFilter(plan, exchanges, stats if request.history is None else None)
    is_changed = bool(plan.boundary or plan.state.trim.shortened_before or recalled.quotation)
    sets_breakpoints = (
        is_changed
        and not dialect.takes_cache_marks
        and breakpoints.are_taken(request)
        and not runtime.caches.refusing_breakpoints.get(request.model)
    )
    leading = instructions.messages
    if dialect.takes_cache_marks and (is_changed or request.history is None):
        bodies, shortened = _render_with_cache_marks(request, instructions, plan, recalled, thinking)
    else:
        bodies, shortened, stable = render_messages(
            dialect, plan, recalled.quotation, thinking, sets_breakpoints
        )
        if sets_breakpoints:
            bodies = breakpoints.with_breakpoints(dialect, bodies, stable)
            # Clients put cache marks on their instructions for Anthropic, but seldom do so for OpenAI.
            leading = breakpoints.with_breakpoints(dialect, leading, [marks.MarkPlace(len(leading) - 1)])

    asks_for_usage = request.stream and not runtime.caches.refusing_usage.get(request.model)
    added = dialect.asking_for_usage(request.fields) if asks_for_usage else {}
    fields = {**request.fields, **added}
    if not (request.says_one_string and bodies == request.bodies and not instructions.messages):
        fields[dialect.messages_field] = jsontext.join_array([*leading, *bodies])
    if dialect.instructions_field and instructions.field is not None:
        fields[dialect.instructions_field] = instructions.field
    summarizes = policy.effective_strategy == "summarize"
    return UpstreamRequest(
        body=jsontext.join_object(fields),
        match=found,
        policy=policy,
        stats=replace(stats, shortened_messages=shortened, prefix=thinking.prefix() if thinking else None),
        tokens=plan.tokens + (estimate(recalled.quotation) if recalled.quotation else 0),
        unsized=unsized_in(plan, found.last.last_reply + 1 if found.inherited.model else 0),
        may_need_summary=summarizes or plan.lacks_summary or bool(plan.pending_cut or snapshot.job),
        worth_waiting=plan.worth_waiting and bool(policy.summarizer_model) and not found.side,
        thinking_left_out=bool(thinking and thinking.left_out),
        usage_added=bool(added),
        breakpoints_added=sets_breakpoints,
    )


def _render_with_cache_marks(
    request: ParsedRequest,
    instructions: Instructions,
    plan: Plan,
    recalled: Recalled,
    thinking: ThinkingFilter | None,
) -> tuple[list[jsontext.Encoded], int]:
    """Return the messages, with cache marks added if the client uses them, and how many are shortened."""
    automatic = request.fields.get("cache_control")
    leading = len(marks.marks_in([request.fields.get("tools", b""), instructions.encoded()]))
    paged = bool(leading or automatic or marks.marks_in(request.bodies[-4:]))
    bodies, shortened, stable = render_messages(request.dialect, plan, recalled.quotation, thinking, paged)
    return marks.with_marks(bodies, stable, leading, automatic), shortened

"""Turning a plan into the messages that go upstream."""

from app import jsontext, workload
from app.core import shortening
from app.core.history.chain import MessageMeta
from app.core.planning.layout import Shortening, shortening_of
from app.core.planning.plan import Plan
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.dialects.base import Dialect
from app.dialects.messages.thinking import ThinkingFilter
from app.jsontext import Encoded, Json

_SUMMARY_HEADING = "Summary of the earlier part of this conversation, which is no longer shown:"
_ACKNOWLEDGEMENT = "Understood. I will continue from that summary."
_NO_REPLY = "[no reply]"


def render_messages(
    dialect: Dialect, plan: Plan, quotation: str | None, thinking: ThinkingFilter | None
) -> tuple[list[Encoded], int]:
    """Give the messages that are sent, and how many are shortened. A quotation opens the current turn."""
    history, trim = plan.input.history, plan.state.trim
    sent: list[Encoded] = []
    shortened_count = 0
    quoted_at = history.turn_start(plan.input.current) if quotation else None
    # A pair of messages, not a merge: roles still alternate, and no message of the client's is altered.
    summary_at = plan.boundary if plan.summary else None
    untouched = not (trim.outputs or trim.arguments or trim.middles or quotation or thinking)
    for span in plan.spans:
        if plan.summary and span.start == summary_at:
            text = f"{_SUMMARY_HEADING}\n\n{plan.summary.text}"
            sent += map(
                jsontext.dumps, [dialect.say("user", text), dialect.say("assistant", _ACKNOWLEDGEMENT)]
            )
            summary_at = None
            if thinking:
                thinking.changed(text)
        metas, bodies = history.read(span.start, span.stop)
        if untouched:
            sent += bodies
            continue
        for meta, body in zip(metas, bodies, strict=True):
            how = None if span.verbatim else shortening_of(meta, trim)
            preface = quotation if meta.position == quoted_at else None
            if how:
                workload.spend(len(body) * workload.PARSE_BYTE)
                body = jsontext.dumps(shortened(dialect, jsontext.loads(body), how))
                shortened_count += 1
            if (
                dialect.refuses_empty_replies
                and _is_empty_reply(dialect, meta, body)
                and meta != history.last
            ):
                body = jsontext.dumps(dialect.say("assistant", _NO_REPLY))
            if preface:
                body = jsontext.dumps(dialect.with_preface(jsontext.loads(body), preface))
            sent.append(thinking.admit(meta, body, how or preface) if thinking else body)
    return sent, shortened_count


def _is_empty_reply(dialect: Dialect, meta: MessageMeta, body: Encoded) -> bool:
    """Tell an empty reply. Models give these, and would then refuse every later request that holds one."""
    return (
        meta.role == "assistant"
        and meta.tokens == MESSAGE_TOKENS
        and not dialect.parse_encoded(body).has("reasoning")
    )


def shortened(dialect: Dialect, message: Json, how: Shortening) -> Json:
    """Give a message in its shortened form."""
    if how.arguments:
        return dialect.with_arguments(message, shortening.shortened_arguments)
    if how.result_tokens is None:
        return dialect.with_results(message, shortening.cleared_output)
    sizes = [estimate(part.text) for part in dialect.parse(message).parts if part.kind == "result"]
    each = shortening.fair_share(sizes, how.result_tokens)
    return dialect.with_results(message, lambda text: shortening.without_middle(text, each))

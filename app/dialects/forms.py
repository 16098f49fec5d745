"""Giving one message the form that a plan calls for."""

import itertools

from app.core import shortening
from app.core.history.chain import MessageMeta
from app.core.history.message import Part
from app.core.planning.forms import Form
from app.core.planning.landmarks import WORDS
from app.core.planning.plan import PlanInput
from app.core.refs import ref_to
from app.core.tokens import estimate
from app.dialects.base import Dialect
from app.jsontext import Json


def in_form(dialect: Dialect, given: PlanInput, meta: MessageMeta, message: Json, form: Form) -> Json | None:
    """Give a message as it is sent. None: nothing is left of it."""
    ref = ref_to(meta.id)
    if form.omitted:
        run = form.omitted
        note = shortening.omitted_note(len(run), ref_to(given.history[run[-1]].id, len(run)))
        return dialect.say(meta.role if len(run) == 1 else "user", note) if meta.position == run[0] else None
    if form.blocks:
        parsed = dialect.parse(message)
        texts = [
            text for names, text in given.client.standing_blocks(parsed, meta.turn) if names[0] in form.blocks
        ]
        if WORDS in form.blocks and (words := given.client.words(parsed)):
            texts.append(words)
        return dialect.say_blocks(texts) if texts else None
    if form.arguments:
        return dialect.with_arguments(message, lambda text: shortening.shortened_arguments(text, ref))
    share = None
    if form.result_tokens is not None:
        sizes = [estimate(part.text) for part in dialect.parse(message).parts if part.kind == "result"]
        share = shortening.fair_share(sizes, form.result_tokens)

    numbers = itertools.count()

    def rewrite(part: Part) -> str | None:
        spared = part.kind == "result" and next(numbers) in form.spared
        if form.cleared and not spared:
            return shortening.cleared_note(ref) if part.media else shortening.cleared_output(part.text, ref)
        if part.kind == "media":
            return shortening.attachment_note(part.text, ref) if form.stripped or share is not None else None
        if share is not None and not part.loads:
            return shortening.without_middle(part.text, share, ref)
        return (
            f"{part.text}\n{shortening.attachment_note('attachment', ref)}"
            if form.stripped and part.media
            else None
        )

    return dialect.with_outputs(message, rewrite)

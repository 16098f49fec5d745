"""Replacing attachments with notes. `planning/attachments.py` chooses them, by a provider's limits."""

from app.core.history.message import ParsedMessage, Part
from app.core.planning.reducers.base import ListedShortening, Rewrite, Sent
from app.core.planning.state import Sizes, TrimState
from app.core.refs import ref_to
from app.core.shortening import attachment_note


class StrippedAttachments(ListedShortening):
    target = "outputs"
    removes_attachments = True

    def listed(self, trim: TrimState) -> Sizes:
        return trim.stripped

    def rewriter(self, sent: Sent, message: ParsedMessage) -> Rewrite:
        ref = ref_to(sent.meta.id)

        def rewrite(part: Part) -> str | None:
            if part.kind == "media":
                return attachment_note(part.text, ref)
            return f"{part.text}\n{attachment_note('attachment', ref)}" if part.media else None

        return rewrite

"""The views of what the model is sent, of manual cuts, and of measured usage."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from app.core.cuts import CutStatus
from app.core.history.message import Role
from app.core.policy import Strategy
from app.core.window import WindowSource
from app.views.common import Cursor, Message
from app.views.money import Spending

Action = Literal["compact", "clear"]
SummaryStatus = Literal["none", "no_summarizer", "summarizing", "done", "failed"]


@dataclass
class KeptMessage:
    """A message from before the cut that is still sent, without the rest of its turn."""

    position: int
    turn: int
    role: Role
    kept_as: list[str]


@dataclass
class Boundary:
    """Where the cut falls, and what is sent in place of the messages before it.

    The *divider* is the line by which the console shows the cut, so "above the divider" means before the cut.
    """

    first_sent_message_id: Annotated[
        str | None, Field(description="The divider sits above it. Null: below the last message.")
    ]
    first_sent_position: Annotated[int, Field(description="Its position, or else the number of messages.")]
    first_sent_turn: Annotated[
        int, Field(description="Every turn from this one on is sent, but for `hidden_steps`.")
    ]
    kept_turns: Annotated[list[int], Field(description="Opening and pinned turns, sent from above it.")]
    hidden_turns: int
    hidden_steps: Annotated[int, Field(description="The steps of `first_sent_turn` that are not sent.")]
    standing_messages: Annotated[int, Field(description="Hidden messages sent as standing context.")]
    kept_messages: Annotated[list[KeptMessage], Field(description="Those messages, in order.")]
    previous_reply_kept: Annotated[
        bool, Field(description="Whether the previous reply is among those, from above the divider.")
    ]
    digest: Annotated[
        str | None,
        Field(description="The digest, exactly as it is sent. If it is sent in two messages, the first."),
    ]
    work_log: Annotated[
        str | None, Field(description="The digest's message for `hidden_steps`, exactly as it is sent.")
    ]
    shortened_messages: int
    strategy: Strategy
    reason: Literal["turns", "tokens", "manual"]
    label: Annotated[str, Field(description="The divider's sentence.")]
    summary: Annotated[str | None, Field(description="The summary, exactly as it is sent.")]
    summary_status: SummaryStatus
    error: Annotated[str | None, Field(description="Why the summary failed.")]
    compaction_id: Annotated[str | None, Field(description="Set only while that cut can be undone.")]


@dataclass
class Context:
    messages: Annotated[
        list[Message], Field(description="What the next request would carry before its new turn.")
    ]
    instructions: Annotated[Any, Field(description="The top-level `system` or `instructions`, if any.")]
    boundary: Boundary | None
    action: Annotated[Action, Field(description="What a manual cut would do.")]


@dataclass
class Compaction:
    """A manual cut. `id` and `status` are null for a dry run."""

    id: str | None
    action: Action
    hidden_turns: Annotated[int, Field(description="All the turns that are hidden under this cut.")]
    newly_hidden_turns: Annotated[int, Field(description="Those of them that were sent before it.")]
    hidden_steps: Annotated[int, Field(description="The steps that it hides, if it lies inside a turn.")]
    status: CutStatus | None
    summary: str | None
    focus: str | None
    error: str | None
    undoable: bool
    undo_erases_correction: Annotated[
        bool, Field(description="Whether an undo would erase a summary that may have been corrected.")
    ]
    notes: Annotated[list[str], Field(description="For a dry run, sentences on what else goes or stays.")]
    created_at: datetime


@dataclass
class CompactionList:
    data: list[Compaction]
    next_cursor: Cursor


@dataclass
class TokenTotals:
    """Sums of the token counts that the upstream reported."""

    requests: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int


@dataclass
class Usage:
    """How full the window is, as measured by the upstream."""

    state: Literal["unmeasured", "measured", "compacted", "summarizing"]
    used_tokens: int | None
    context_window: int | None
    context_window_source: WindowSource | None
    compact_at_tokens: Annotated[
        int | None, Field(description="The size above which the next cut comes. Null: no size causes one.")
    ]
    compact_at_turn: Annotated[
        int | None, Field(description="The turn in which `keep_turns` next cuts. Null: it is not in force.")
    ]
    percent: float | None
    level: Literal["ok", "warning", "critical"] | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    totals: TokenTotals
    summarizer_totals: TokenTotals


@dataclass
class Status:
    """A conversation's main figures, for a status line."""

    usage: Usage
    cost: Spending
    cuts: Annotated[int, Field(description="Requests that hid or shortened more than the one before.")]
    cuts_in_last_run: Annotated[int, Field(description="Those of them under its last `X-Run-Id`.")]
    uncut_tokens: Annotated[
        int | None, Field(description="An estimate for its last request, as the client made it.")
    ]
    model_window: Annotated[int | None, Field(description="The model's own, whatever the policy says.")]


@dataclass
class Exchange:
    """One answered request."""

    message_id: Annotated[str, Field(description="The reply's last message.")]
    turn: int
    model: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    hidden_turns: int
    hidden_steps: int
    shortened_messages: int
    compaction_id: Annotated[str | None, Field(description="The manual cut that stood at the time.")]
    created_at: datetime


@dataclass
class ExchangeList:
    data: list[Exchange]
    next_cursor: Cursor

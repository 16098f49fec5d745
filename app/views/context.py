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
        str | None,
        Field(
            description="The first message below the divider. Null if the divider is below the last message."
        ),
    ]
    first_sent_position: Annotated[
        int,
        Field(
            description="The position of the first message below the divider, or the number of messages if "
            "there is none."
        ),
    ]
    first_sent_turn: Annotated[
        int, Field(description="Every turn from this one on is sent, except for `hidden_steps`.")
    ]
    kept_turns: Annotated[
        list[int],
        Field(
            description="The opening and pinned turns, which are sent although they are above the divider."
        ),
    ]
    hidden_turns: int
    hidden_steps: Annotated[int, Field(description="How many steps of `first_sent_turn` are not sent.")]
    standing_messages: Annotated[
        int, Field(description="How many messages above the divider are sent as standing context.")
    ]
    kept_messages: Annotated[
        list[KeptMessage], Field(description="The messages that `standing_messages` counts, in order.")
    ]
    previous_reply_kept: Annotated[
        bool,
        Field(description="Whether the previous reply is above the divider, and is among `kept_messages`."),
    ]
    digest: Annotated[
        str | None,
        Field(
            description="The digest, exactly as it is sent. If it is sent in two messages, this is the first."
        ),
    ]
    work_log: Annotated[
        str | None, Field(description="The digest's message for `hidden_steps`, exactly as it is sent.")
    ]
    shortened_messages: int
    strategy: Strategy
    reason: Literal["turns", "tokens", "manual"]
    label: Annotated[str, Field(description="The sentence that the console shows on the divider.")]
    summary: Annotated[str | None, Field(description="The summary, exactly as it is sent.")]
    summary_status: SummaryStatus
    error: Annotated[str | None, Field(description="Why the summary failed.")]
    compaction_id: Annotated[
        str | None, Field(description="The id of the manual cut, for as long as it can be undone.")
    ]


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
    hidden_turns: Annotated[int, Field(description="How many turns are hidden in all under this cut.")]
    newly_hidden_turns: Annotated[
        int, Field(description="How many of `hidden_turns` were still sent before this cut.")
    ]
    hidden_steps: Annotated[int, Field(description="How many steps it hides, if it lies inside a turn.")]
    status: CutStatus | None
    summary: str | None
    focus: str | None
    error: str | None
    undoable: bool
    undo_erases_correction: Annotated[
        bool, Field(description="Whether an undo would erase a summary that may have been corrected.")
    ]
    notes: Annotated[
        list[str],
        Field(description="For a dry run, sentences that say what else the cut would remove or keep."),
    ]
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
        int | None,
        Field(
            description="The size in tokens above which the next cut is made. Null if there is no such size."
        ),
    ]
    compact_at_turn: Annotated[
        int | None,
        Field(
            description="The turn in which `keep_turns` next causes a cut. Null if `keep_turns` is not in "
            "force."
        ),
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
    cuts: Annotated[
        int, Field(description="How many requests hid or shortened more than the one before them.")
    ]
    cuts_in_last_run: Annotated[
        int, Field(description="How many of `cuts` were made under the conversation's last `X-Run-Id`.")
    ]
    uncut_tokens: Annotated[
        int | None, Field(description="The estimated size of the last request, as the client made it.")
    ]
    model_window: Annotated[
        int | None, Field(description="The model's own window, whatever the policy says.")
    ]


@dataclass
class Exchange:
    """One answered request."""

    message_id: Annotated[str, Field(description="The id of the reply's last message.")]
    turn: int
    model: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    hidden_turns: int
    hidden_steps: int
    shortened_messages: int
    compaction_id: Annotated[
        str | None, Field(description="The id of the manual cut that was in force at the time.")
    ]
    created_at: datetime


@dataclass
class ExchangeList:
    data: list[Exchange]
    next_cursor: Cursor

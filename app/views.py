"""What the REST API returns. The OpenAPI schemas are generated from these classes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from app.core.cuts import CutStatus
from app.core.history.message import Api, Kind, Role
from app.core.policy import Strategy
from app.core.window import WindowSource

Action = Literal["compact", "clear"]
SummaryStatus = Literal["none", "no_summarizer", "summarizing", "done", "failed"]
Message = Annotated[dict[str, Any], Field(description="A message in the conversation's `api`.")]
Cursor = Annotated[str | None, Field(description="Pass as `cursor` for the next page; null on the last.")]


@dataclass
class ErrorDetail:
    message: str
    type: str
    param: Annotated[str | None, Field(description="The field, header or parameter at fault.")]
    code: str | None


@dataclass
class ErrorEnvelope:
    error: ErrorDetail


@dataclass
class Health:
    status: Literal["ok"]


@dataclass
class Access:
    """What the caller may reach."""

    authentication: Annotated[bool, Field(description="Whether this service asks for keys.")]
    role: Literal["admin", "workspace", "agent"]
    workspace: str | None
    agent: str | None
    demo: bool
    forwards_credential: Annotated[bool, Field(description="Whether a caller's own key goes upstream.")]


@dataclass
class Scope:
    """A workspace or an agent."""

    name: str
    created_at: datetime


@dataclass
class ScopeList:
    data: list[Scope]
    next_cursor: Cursor


@dataclass
class Key:
    id: str
    workspace: str
    agent: str | None
    hint: Annotated[str, Field(description="The key's last four characters.")]
    created_at: datetime


@dataclass
class NewKey(Key):
    key: Annotated[str, Field(description="Shown only here.")]


@dataclass
class KeyList:
    data: list[Key]
    next_cursor: Cursor


@dataclass
class Conversation:
    id: str
    workspace: str
    agent: str
    api: Api
    model: Annotated[str | None, Field(description="The model of the latest request.")]
    title: Annotated[str, Field(description="The start of the first user message.")]
    turns: int
    message_count: int
    last_message_id: str
    created_at: datetime
    updated_at: datetime


@dataclass
class ConversationList:
    data: list[Conversation]
    next_cursor: Cursor


@dataclass
class MessagePart:
    """A piece of a message, the same in every API."""

    kind: Kind
    text: Annotated[str, Field(description="Text, a call's arguments, a tool's output, or a media type.")]
    name: Annotated[str | None, Field(description="The tool that a call names.")]
    call_id: str | None


@dataclass
class Recalled:
    """A hidden message, or a passage of one, that was quoted to the model."""

    message_id: str
    position: int
    turn: int
    speaker: str
    text: str


@dataclass
class StoredMessage:
    id: str
    position: Annotated[int, Field(description="Its place on the main branch, from 0.")]
    turn: int
    in_context: bool
    pinned: Annotated[bool, Field(description="Whether a pin holds its turn.")]
    shortened: Annotated[bool, Field(description="Whether the model gets a shortened form.")]
    role: Role
    message: Message
    parts: list[MessagePart]
    sent_parts: Annotated[list[MessagePart] | None, Field(description="The shortened form, if any.")]
    recalled: Annotated[list[Recalled], Field(description="What was recalled for this reply.")]
    created_at: datetime


@dataclass
class MessageList:
    data: list[StoredMessage]
    next_cursor: Cursor


@dataclass
class Boundary:
    """Where the cut fell."""

    first_sent_message_id: Annotated[
        str | None, Field(description="The divider sits above it. Null: below the last message.")
    ]
    first_sent_position: Annotated[int, Field(description="Its position, or else the number of messages.")]
    first_sent_turn: Annotated[int, Field(description="Every turn from this one on is sent.")]
    kept_turns: Annotated[list[int], Field(description="Opening and pinned turns, sent from above it.")]
    hidden_turns: int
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
    status: CutStatus | None
    summary: str | None
    focus: str | None
    error: str | None
    undoable: bool
    created_at: datetime


@dataclass
class CompactionList:
    data: list[Compaction]
    next_cursor: Cursor


@dataclass
class TokenTotals:
    """Sums of what the upstream reported."""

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
    percent: float | None
    level: Literal["ok", "warning", "critical"] | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    totals: TokenTotals
    summarizer_totals: TokenTotals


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
    shortened_messages: int
    compaction_id: Annotated[str | None, Field(description="The manual cut that stood at the time.")]
    created_at: datetime


@dataclass
class ExchangeList:
    data: list[Exchange]
    next_cursor: Cursor


@dataclass
class Branch:
    """Messages that left the main branch, or never joined it."""

    parent_id: Annotated[str | None, Field(description="The message that the branch follows.")]
    message_ids: list[str]
    messages: list[Message]


@dataclass
class Export:
    """A whole conversation. It can be imported as it is, which restores the main branch."""

    id: str
    workspace: str
    agent: str
    api: Api
    instructions: Annotated[Any, Field(description="The top-level `system` or `instructions`, if any.")]
    messages: Annotated[list[Message], Field(description="Leading instructions, then the main branch.")]
    message_ids: Annotated[list[str], Field(description="The ids of the main branch.")]
    branches: list[Branch]
    policy: Annotated[dict[str, Any], Field(description="The fields set on this conversation.")]
    compactions: list[Compaction]
    summary: Annotated[str | None, Field(description="The summary in force.")]
    pinned_turns: list[int]

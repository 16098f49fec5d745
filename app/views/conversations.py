"""The views of conversations and their messages."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from app.core.cuts import PinScope
from app.core.history.message import Api, Kind, Role
from app.core.planning.coverage import Extent
from app.views.common import Cursor, Message
from app.views.context import Compaction
from app.views.money import Spending


@dataclass
class Conversation:
    id: str
    workspace: str
    agent: str
    api: Api
    model: Annotated[str | None, Field(description="The model of the latest request.")]
    title: Annotated[str, Field(description="The start of the user's first words, unless it was renamed.")]
    client: Annotated[str | None, Field(description="The known client that it comes from.")]
    project: Annotated[str | None, Field(description="The working folder's name.")]
    parent_id: Annotated[str | None, Field(description="For a subagent, the conversation that started it.")]
    user: Annotated[str | None, Field(description="The end user that its requests named most recently.")]
    chapters: Annotated[
        int,
        Field(
            description="The number of chapters. A new one begins each time that the client compacts its own "
            "history."
        ),
    ]
    turns: Annotated[int, Field(description="The number of turns on the main branch.")]
    earlier_turns: Annotated[
        int, Field(description="The number of turns in the chapters before the main branch.")
    ]
    redactions: Annotated[int, Field(description="How many texts have been redacted from it.")]
    message_count: int
    last_message_id: str
    created_at: datetime
    updated_at: datetime


@dataclass
class ConversationList:
    data: list[Conversation]
    next_cursor: Cursor
    costs: Annotated[
        dict[str, Spending],
        Field(description="Each conversation's cost, by id. It is empty without `include_costs`."),
    ]


@dataclass
class MessagePart:
    """A piece of a message, in a form that is the same for every API."""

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
class TurnState:
    """How much of a turn is sent to the model."""

    sent: Annotated[
        Extent,
        Field(
            description="`whole` means all of the turn, `shortened` all of it with something shortened, "
            "`part` only some messages, `digest` only what the digest says of it, and `none` "
            "nothing."
        ),
    ]
    kept_as: Annotated[
        str | None,
        Field(
            description="Why the whole turn is sent although it is above the divider: `opening`, or one of "
            "the values of a message's `kept_as`."
        ),
    ]
    pinned: bool
    steps: int
    unsent_steps: Annotated[
        int, Field(description="How many of its steps are not sent, if the divider lies inside this turn.")
    ]


@dataclass
class StoredMessage:
    id: str
    position: Annotated[int, Field(description="Its place in its chapter, from 0.")]
    chapter: Annotated[
        int, Field(description="Its chapter, counted from 1. The main branch is the last chapter.")
    ]
    turn: int
    turn_state: TurnState
    step: Annotated[
        int | None,
        Field(description="Its step, counted from 1 in each turn. Null before the turn's first reply."),
    ]
    starts_step: bool
    in_context: bool
    pinned: Annotated[bool, Field(description="Whether a pin holds it or its turn.")]
    pin_scope: PinScope | None
    standing: Annotated[
        bool, Field(description="Whether it is sent from above the divider as standing context.")
    ]
    kept_as: Annotated[
        list[str],
        Field(
            description="Why it is sent from above the divider: "
            "context, working_state, user_words, task, previous_reply or pin."
        ),
    ]
    in_digest: Annotated[bool, Field(description="Whether the digest holds its words in full.")]
    in_work_log: Annotated[
        bool, Field(description="Whether the work log holds its words, or a line for its call.")
    ]
    shortened: Annotated[bool, Field(description="Whether the model gets a shortened form.")]
    thinking_left_out: Annotated[
        bool, Field(description="Whether it is sent without its thinking, whose signature a cut has broken.")
    ]
    role: Role
    message: Message
    parts: list[MessagePart]
    user_words: Annotated[
        str | None,
        Field(description="Its text without what a known client added. Null if the client added nothing."),
    ]
    mid_turn_words: Annotated[
        list[str], Field(description="What the user said in a tool's or a system message, such as an answer.")
    ]
    sent_parts: Annotated[list[MessagePart] | None, Field(description="The shortened form, if any.")]
    recalled: Annotated[list[Recalled], Field(description="What was recalled for this reply.")]
    created_at: datetime


@dataclass
class MessageList:
    data: list[StoredMessage]
    next_cursor: Cursor


@dataclass
class SideRequest:
    """A request, such as one for a title, that was answered and charged but is not in the transcript."""

    id: str
    kind: Annotated[str, Field(description="One of title, suggestion, question, summary, warm_up or other.")]
    model: str
    question: Annotated[str, Field(description="The start of its last user message.")]
    answer: Annotated[str, Field(description="The start of its reply.")]
    prompt_tokens: int | None
    completion_tokens: int | None
    created_at: datetime


@dataclass
class SideRequestList:
    data: list[SideRequest]
    next_cursor: Cursor


@dataclass
class Chapter:
    """The main branch as it was when the client compacted it."""

    messages: list[Message]
    message_ids: list[str]


@dataclass
class Branch:
    """Messages that left the main branch, or never joined it."""

    parent_id: Annotated[str | None, Field(description="The message that the branch follows.")]
    message_ids: list[str]
    messages: list[Message]


@dataclass
class Export:
    """A whole conversation. Importing it restores its main branch and chapters, but no other branch."""

    id: str
    workspace: str
    agent: str
    api: Api
    instructions: Annotated[Any, Field(description="The top-level `system` or `instructions`, if any.")]
    messages: Annotated[
        list[Message], Field(description="The leading instruction messages, followed by the main branch.")
    ]
    message_ids: Annotated[list[str], Field(description="The ids of the main branch's messages.")]
    branches: list[Branch]
    earlier_chapters: Annotated[
        list[Chapter], Field(description="The chapters before the main branch, oldest first.")
    ]
    title: Annotated[
        str | None, Field(description="The title, if the conversation was renamed, and otherwise null.")
    ]
    client: str | None
    project: str | None
    parent_id: str | None
    user: str | None
    policy: Annotated[dict[str, Any], Field(description="The fields set on this conversation.")]
    compactions: list[Compaction]
    summary: Annotated[str | None, Field(description="The summary in force.")]
    pinned_turns: list[int]

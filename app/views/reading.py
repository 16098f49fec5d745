"""The views that help people read a conversation: formatted text, search matches and long turns."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from app.core.history.message import Role
from app.core.planning.coverage import Extent
from app.views.common import Cursor

StepExtent = Literal[Extent, "kept"]


@dataclass
class TextNode:
    """An element of a formatted text. A string among its children is text, never markup."""

    tag: Annotated[str, Field(description="The name of the HTML element that it stands for.")]
    children: list["TextNode | str"] = field(default_factory=list)
    detail: Annotated[
        str | None,
        Field(
            description="A link's address, a code block's language, a block's marker or a cell's alignment, "
            "depending on `tag`."
        ),
    ] = None


@dataclass
class FormattedTexts:
    data: Annotated[list[TextNode], Field(description="One tree for each text, in order.")]


@dataclass
class Match:
    """A message that a search found."""

    conversation_id: str
    message_id: str
    chapter: int
    position: int
    turn: int
    role: Role
    in_context: bool
    in_digest: Annotated[bool, Field(description="Whether the digest holds its words, or a line for it.")]
    excerpt: str
    spellings: Annotated[list[str], Field(description="The query's words, as this message spells them.")]


@dataclass
class MatchList:
    data: list[Match]
    next_cursor: Cursor


@dataclass
class Run:
    """A turn with many steps, which a reader may want to see folded."""

    turn: int
    steps: Annotated[list[int], Field(description="The position of each step's first message.")]
    sent: Annotated[
        list[StepExtent],
        Field(
            description="How much of each step is sent. `kept` means that the step is hidden, but one of its "
            "messages is still sent."
        ),
    ]


@dataclass
class Place:
    position: int


@dataclass
class Runs:
    data: list[Run]


@dataclass
class InstructionTexts:
    data: Annotated[
        list[str],
        Field(
            description="The text of the top-level `system` or `instructions`, followed by that of each "
            "leading instruction message."
        ),
    ]


@dataclass
class Origins:
    clients: list[str]
    projects: list[str]
    has_users: bool

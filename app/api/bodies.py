"""What the REST API takes."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.core.cuts import PinScope
from app.core.history.message import Api
from app.core.policy import Count
from app.names import LONGEST_NAME, LONGEST_USER, NAME_PATTERN
from app.views.common import Message

_LONGEST_TEXT, _LONGEST_TITLE = 100_000, 200


def _words(text: str) -> str:
    """Check a text's length. Pydantic's own string constraints would refuse lone surrogates."""
    if not text.strip() or len(text) > _LONGEST_TEXT:
        raise ValueError(f"must hold text, of at most {_LONGEST_TEXT} characters")
    return text


def _title(text: str) -> str:
    title = " ".join(text.split())
    if not title or len(title) > _LONGEST_TITLE:
        raise ValueError(f"must hold text, of at most {_LONGEST_TITLE} characters")
    return title


def _user(text: str) -> str:
    if len(text) > LONGEST_USER:
        raise ValueError(f"must hold at most {LONGEST_USER} characters")
    return text


Title = Annotated[str, AfterValidator(_title)]
OptionalTitle = Annotated[str, AfterValidator(lambda text: _title(text) if text.strip() else "")]
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
Text = Annotated[str, AfterValidator(_words)]
OptionalText = Annotated[str, AfterValidator(lambda text: _words(text) if text.strip() else "")]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class ChapterImport(BaseModel):
    messages: list[Message]


class ConversationImport(Body):
    """A history. The other fields of an export are accepted too, and not used."""

    agent: Name | None = Field(None, description="Null: the key's agent, else `default`.")
    api: Api = Field("chat", description="The API that the messages are in; `chat` unless given.")
    instructions: Any = Field(None, description="The top-level `system` or `instructions`, in those APIs.")
    messages: list[Message]
    earlier_chapters: list[ChapterImport] = Field(
        [], description="What came before the client's compactions."
    )
    title: OptionalTitle | None = Field(None, description="Null: the start of the user's first words.")
    client: Name | None = None
    project: OptionalTitle | None = None
    parent_id: Name | None = None
    user: Annotated[str, AfterValidator(_user)] | None = None


class Renaming(Body):
    title: Title = Field(description=f"1 to {_LONGEST_TITLE} characters, on one line.")


class CompactRequest(Body):
    keep_turns: Count = Field(0, description="The recent turns to leave; 0 unless given.")
    keep_steps: Count | None = Field(None, description="Also cut the last turn, down to this many steps.")
    focus: OptionalText | None = Field(None, description="What this one summary should hold on to.")
    wait: bool = Field(False, description="Hold the reply until the summary ends.")
    dry_run: bool = Field(False, description="Only tell what would be hidden.")


class PinRequest(Body):
    scope: PinScope = Field("turn", description="`message` keeps it without the rest of its turn.")


class UndoRequest(Body):
    compaction_id: str | None = Field(None, description="Undo only if this is the newest cut that stands.")


class SummaryCorrection(Body):
    text: Text = Field(examples=["The user wants a refund for order 1042."])
    replaces: Text | None = Field(None, description="Correct it only if this is its text now.")

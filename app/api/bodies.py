"""The request bodies of the REST API."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.core.cuts import PinScope
from app.core.history.message import Api
from app.core.policy import Count
from app.names import LONGEST_NAME, LONGEST_USER, NAME_PATTERN
from app.views.common import Message

_LONGEST_TEXT, _LONGEST_TITLE = 100_000, 200


def _checked_text(text: str) -> str:
    """Check a text's length. Pydantic's own string constraints would refuse lone surrogates."""
    if not text.strip() or len(text) > _LONGEST_TEXT:
        raise ValueError(f"must hold text, of at most {_LONGEST_TEXT} characters")
    return text


def _checked_title(text: str) -> str:
    title = " ".join(text.split())
    if not title or len(title) > _LONGEST_TITLE:
        raise ValueError(f"must hold text, of at most {_LONGEST_TITLE} characters")
    return title


def _checked_user(text: str) -> str:
    if len(text) > LONGEST_USER:
        raise ValueError(f"must hold at most {LONGEST_USER} characters")
    return text


Title = Annotated[str, AfterValidator(_checked_title)]
OptionalTitle = Annotated[str, AfterValidator(lambda text: _checked_title(text) if text.strip() else "")]
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
Text = Annotated[str, AfterValidator(_checked_text)]
OptionalText = Annotated[str, AfterValidator(lambda text: _checked_text(text) if text.strip() else "")]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class ChapterImport(BaseModel):
    messages: list[Message]


class ConversationImport(Body):
    """A history to import. The other fields of an export are accepted, but ignored."""

    agent: Name | None = Field(
        None, description="The agent that owns it. Null means the key's agent, or else `default`."
    )
    api: Api = Field("chat", description="The API that the messages are in. The default is `chat`.")
    instructions: Any = Field(
        None, description="The top-level `system` or `instructions`, for an API that has one."
    )
    messages: list[Message]
    earlier_chapters: list[ChapterImport] = Field(
        [], description="The chapters that came before the client's own compactions."
    )
    title: OptionalTitle | None = Field(
        None, description="Its title. Null means the start of the user's first words."
    )
    client: Name | None = None
    project: OptionalTitle | None = None
    parent_id: Name | None = None
    user: Annotated[str, AfterValidator(_checked_user)] | None = None


class Renaming(Body):
    title: Title = Field(description=f"1 to {_LONGEST_TITLE} characters, on one line.")


class CompactRequest(Body):
    keep_turns: Count = Field(0, description="How many recent turns to keep. The default is 0.")
    keep_steps: Count | None = Field(None, description="Also cut the last turn, down to this many steps.")
    focus: OptionalText | None = Field(None, description="What this summary should take care to keep.")
    wait: bool = Field(False, description="Wait until the summary is written or has failed before replying.")
    dry_run: bool = Field(False, description="Only report what would be hidden, and change nothing.")


class PinRequest(Body):
    scope: PinScope = Field(
        "turn", description="`turn` keeps the message's whole turn, and `message` keeps only the message."
    )


class UndoRequest(Body):
    compaction_id: str | None = Field(
        None, description="Undo only if this is the id of the newest cut in force."
    )


class SummaryCorrection(Body):
    text: Text = Field(examples=["The user wants a refund for order 1042."])
    replaces: Text | None = Field(
        None, description="Correct the summary only if its current text equals this."
    )

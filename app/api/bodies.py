"""What the REST API takes."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.core.cuts import PinScope
from app.core.history.message import Api
from app.core.policy import Count
from app.names import LONGEST_NAME, NAME_PATTERN
from app.views.common import Message

_LONGEST_TEXT = 100_000


def _words(text: str) -> str:
    """Checked here, since pydantic's own string constraints refuse lone surrogates."""
    if not text.strip() or len(text) > _LONGEST_TEXT:
        raise ValueError(f"must hold text, of at most {_LONGEST_TEXT} characters")
    return text


Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
Text = Annotated[str, AfterValidator(_words)]
OptionalText = Annotated[str, AfterValidator(lambda text: _words(text) if text.strip() else "")]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class ConversationImport(Body):
    """A history. The other fields of an export are accepted too, and not used."""

    agent: Name | None = Field(None, description="Null: the key's agent, else `default`.")
    api: Api = Field("chat", description="The API that the messages are in; `chat` unless given.")
    instructions: Any = Field(None, description="The top-level `system` or `instructions`, in those APIs.")
    messages: list[Message]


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

"""The views and field types that many routes share."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

Message = Annotated[dict[str, Any], Field(description="A message in the conversation's `api`.")]
Cursor = Annotated[
    str | None, Field(description="Pass this as `cursor` to get the next page. It is null on the last page.")
]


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

"""The views of workspaces, agents and keys."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from app.views.common import Cursor

KeyAccess = Literal["full", "chat"]


@dataclass
class Access:
    """What the caller's key is allowed to do, and how this service is set up."""

    authentication: Annotated[bool, Field(description="Whether this service asks for keys.")]
    role: Literal["admin", "workspace", "agent"]
    workspace: str | None
    agent: str | None
    demo: bool
    forwards_credential: Annotated[bool, Field(description="Whether a caller's own key goes upstream.")]
    version: Annotated[str, Field(description="This service's version.")]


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
    name: Annotated[str | None, Field(description="The name that reports show for this key.")]
    access: KeyAccess
    expires_at: datetime | None
    models: Annotated[
        list[str] | None, Field(description="Globs for the models that it may use. Null means any model.")
    ]
    monthly_usd: float | None
    spent_usd: Annotated[
        float | None,
        Field(
            description="The dollars counted against its budget in this UTC month. Null if it has no budget."
        ),
    ]


@dataclass
class NewKey(Key):
    key: Annotated[str, Field(description="The secret key, which is shown only in this response.")]


@dataclass
class KeyList:
    data: list[Key]
    next_cursor: Cursor

"""The views of what requests cost, and of what they would have cost."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from app.core.savings import Cause
from app.views.common import Cursor

Grouping = Literal["day", "agent", "model", "key", "project"]


@dataclass
class Spending:
    """Sums over all the calls that an upstream accepted, including those whose messages are not stored."""

    requests: int
    unpriced_requests: Annotated[int, Field(description="Those that no sum of dollars includes.")]
    prompt_tokens: Annotated[int, Field(description="Includes the cache's reads and writes.")]
    cached_tokens: int
    cache_write_tokens: int
    completion_tokens: int
    usd: Annotated[float | None, Field(description="From reported usage. Null: no request has a price.")]
    usd_without_cutline: Annotated[
        float | None, Field(description="An estimate for the same requests uncut. It may be below `usd`.")
    ]


@dataclass
class CacheBreak:
    """A request that paid again for a prompt that the provider had cached."""

    cause: Cause
    detail: Annotated[str, Field(description="A sentence on what changed.")]
    turn: int
    lost_tokens: int
    usd: Annotated[float | None, Field(description="What they cost beyond the cached price.")]
    created_at: datetime


@dataclass
class Cost(Spending):
    """What a conversation has cost, on all its branches."""

    summarizer_usd: Annotated[float | None, Field(description="The part of `usd` that summaries took.")]
    cache_breaks: Annotated[list[CacheBreak], Field(description="Oldest first.")]


@dataclass
class ReportRow(Spending):
    """The sums for one day, agent, model, key or project."""

    group: Annotated[
        str | None,
        Field(description="A UTC date, a name, or a key's id. Null: the requests had none."),
    ]
    name: Annotated[str | None, Field(description="The key's name, in a report by key.")]


@dataclass
class Report:
    data: Annotated[list[ReportRow], Field(description="Days in order; others by dollars, then by tokens.")]
    next_cursor: Cursor
    total: Annotated[Spending, Field(description="Over every page.")]


@dataclass
class AgentRun:
    """One run of a coding agent: the requests that had the same `X-Run-Id`."""

    id: str
    updated_at: Annotated[datetime, Field(description="When the last of them was answered.")]


@dataclass
class AgentRunList:
    data: list[AgentRun]
    next_cursor: Cursor


@dataclass
class Simulation:
    """What a policy would have done to a conversation. Sizes are estimates."""

    requests: int
    cuts: Annotated[int, Field(description="Requests with a new boundary or shortening.")]
    largest_prompt: int
    input_cost: Annotated[
        float, Field(description="Against the full history, with cached tokens at 0.1 and others at 1.25.")
    ]
    usd: Annotated[
        float | None, Field(description="Prompts, replies and summaries. Null: a model has no known price.")
    ]
    user_messages_kept: Annotated[float, Field(description="The share that is still sent at the end.")]
    context_window: Annotated[int | None, Field(description="The window that it was run with.")]

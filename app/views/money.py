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
    unpriced_requests: Annotated[
        int, Field(description="How many requests have no known price. The sums of dollars leave them out.")
    ]
    prompt_tokens: Annotated[
        int, Field(description="The prompt tokens, including those read from and written to the cache.")
    ]
    cached_tokens: int
    cache_write_tokens: int
    completion_tokens: int
    usd: Annotated[
        float | None,
        Field(description="The cost in dollars, from reported usage. Null if no request has a price."),
    ]
    usd_without_cutline: Annotated[
        float | None,
        Field(description="The estimated cost of the same requests without cuts. It may be below `usd`."),
    ]


@dataclass
class CacheBreak:
    """A request that paid again for a prompt that the provider had cached."""

    cause: Cause
    detail: Annotated[str, Field(description="A sentence that says what changed.")]
    turn: int
    lost_tokens: int
    usd: Annotated[float | None, Field(description="What `lost_tokens` cost beyond their cached price.")]
    created_at: datetime


@dataclass
class Cost(Spending):
    """What a conversation has cost, on all its branches."""

    summarizer_usd: Annotated[
        float | None, Field(description="The part of `usd` that was spent on summaries.")
    ]
    cache_breaks: Annotated[
        list[CacheBreak], Field(description="The requests that paid again for a cached prompt, oldest first.")
    ]


@dataclass
class ReportRow(Spending):
    """The sums for one day, agent, model, key or project."""

    group: Annotated[
        str | None,
        Field(description="The group's UTC date, name or key id. Null for the requests that had none."),
    ]
    name: Annotated[str | None, Field(description="The key's name, in a report by key.")]


@dataclass
class Report:
    data: Annotated[
        list[ReportRow],
        Field(
            description="The rows. Days are in date order, and other groups are sorted by dollars and then by"
            " tokens."
        ),
    ]
    next_cursor: Cursor
    total: Annotated[Spending, Field(description="The sums over all pages.")]


@dataclass
class AgentRun:
    """One run of a coding agent: the requests that had the same `X-Run-Id`."""

    id: str
    updated_at: Annotated[datetime, Field(description="When the run's last request was answered.")]


@dataclass
class AgentRunList:
    data: list[AgentRun]
    next_cursor: Cursor


@dataclass
class Simulation:
    """What a policy would have done to a conversation. Sizes are estimates."""

    requests: int
    cuts: Annotated[int, Field(description="How many requests moved the cut or changed what is shortened.")]
    largest_prompt: int
    input_cost: Annotated[
        float,
        Field(
            description="The input cost as a ratio to that of sending the full history, with cached tokens "
            "priced at 0.1 and others at 1.25."
        ),
    ]
    usd: Annotated[
        float | None,
        Field(
            description="The cost of prompts, replies and summaries, in dollars. Null if a model has no known"
            " price."
        ),
    ]
    user_messages_kept: Annotated[
        float, Field(description="The share of the user's messages whose words the last request still sends.")
    ]
    context_window: Annotated[int | None, Field(description="The window that the simulation used.")]

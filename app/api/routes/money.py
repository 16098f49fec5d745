"""The routes for cost, reports and simulation."""

import contextlib
from datetime import UTC, date, datetime
from typing import Annotated

from fastapi import Query

from app.api.bodies import Name
from app.api.parameters import Conversation, IdPrefix, Paging, Service, Who, Workspace
from app.api.routing import CONVERSATION, WORKSPACE, rest_router
from app.api.trials import SimulationRequest
from app.errors import Invalid
from app.services.money import reports, simulations
from app.views import money as views

router = rest_router("money")

_DAY_SECONDS = 24 * 3600


@router.get(f"{CONVERSATION}/cost")
async def get_cost(runtime: Service, ref: Conversation) -> views.Cost:
    """Return what a conversation has cost, what it would have cost uncut, and where the cache broke."""
    return await reports.cost(runtime, ref)


@router.get(f"{WORKSPACE}/report")
async def get_report(
    runtime: Service,
    caller: Who,
    workspace: Workspace,
    page: Paging,
    by: views.Grouping = "day",
    since: Annotated[str | None, Query(description="An ISO date or time; UTC unless it says.")] = None,
    until: Annotated[str | None, Query(description="The same. A date includes its whole day.")] = None,
    agent: Name | None = None,
    run: Annotated[Name | None, Query(description="Only requests that had this `X-Run-Id`.")] = None,
) -> views.Report:
    """Report what was spent, deleted conversations included. An agent's key sees only that agent."""
    if agent:
        caller.require_agent(agent)
    period = _timestamp("since", since, day_end=False), _timestamp("until", until, day_end=True)
    return await reports.report(runtime, workspace, by, period, page, agent=agent or caller.agent, run=run)


@router.get(f"{WORKSPACE}/runs")
async def list_agent_runs(
    runtime: Service, caller: Who, workspace: Workspace, page: Paging, id_prefix: IdPrefix = None
) -> views.AgentRunList:
    """List the agent runs by which a report can be filtered, the latest first."""
    return await reports.runs(runtime, workspace, caller.agent, id_prefix or "", page)


@router.post(f"{CONVERSATION}/simulate")
async def simulate(
    runtime: Service, ref: Conversation, body: SimulationRequest | None = None
) -> views.Simulation:
    """Estimate what another policy would have done. It changes nothing and calls no model."""
    return await simulations.simulate(
        runtime, ref, (body or SimulationRequest.model_construct()).trial(ref.caller)
    )


def _timestamp(name: str, text: str | None, *, day_end: bool) -> float | None:
    """Parse an ISO date or time, in UTC by default. With `day_end`, a bare date means the end of that day."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(name, "must be a date or a time, such as 2026-01-31 or 2026-01-31T09:00Z") from None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    with contextlib.suppress(ValueError):
        date.fromisoformat(text)
        return seconds + day_end * _DAY_SECONDS
    return seconds

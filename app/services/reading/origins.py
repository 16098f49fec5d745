"""What a list of conversations can be narrowed by."""

from app.services.runtime import Runtime
from app.store import origins
from app.views.reading import Origins


async def origins_in(runtime: Runtime, workspace: str, agent: str | None) -> Origins:
    pairs = await runtime.transactions.read(lambda connection: origins.pairs_in(connection, workspace, agent))
    return Origins(
        clients=sorted({client for client, _ in pairs if client}),
        projects=sorted({project for _, project in pairs if project}),
    )

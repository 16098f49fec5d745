"""Issuing, listing and revoking keys."""

import secrets
import time
from typing import NamedTuple

from app import jsontext
from app.errors import NotFound
from app.services.access import digest_of_key
from app.services.money.reports import DECIMALS
from app.services.money.spending import month_of
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import keys, scopes
from app.store.db.database import Connection
from app.store.keys import KeyRecord
from app.views import access as views


class Terms(NamedTuple):
    """What a new key may do."""

    access: views.KeyAccess
    expires_at: float | None
    models: list[str] | None
    monthly_usd: float | None


async def issue(
    runtime: Runtime, workspace: str, agent: str | None, name: str | None, terms: Terms
) -> views.NewKey:
    key = f"cutline-{secrets.token_urlsafe(32)}"
    # The id starts with the time, so that a list in order of id is in order of age.
    key_id = f"key_{time.time_ns() // 1000:x}{secrets.token_hex(4)}"
    record = KeyRecord(
        id=key_id,
        digest=digest_of_key(key.encode()),
        workspace=workspace,
        hint=key[-4:],
        agent=agent,
        created_at=time.time(),
        name=name,
        access=terms.access,
        expires_at=terms.expires_at,
        models=jsontext.dumps(terms.models) if terms.models else None,
        monthly_usd=terms.monthly_usd,
    )

    def add(connection: Connection) -> None:
        scopes.ensure(connection, workspace, agent or "")
        keys.add(connection, record)

    await runtime.transactions.write(add)
    return views.NewKey(**vars(_view(record)), key=key)


async def page_of(runtime: Runtime, workspace: str, page: Page) -> views.KeyList:
    found = await runtime.transactions.read(
        lambda connection: keys.in_workspace(connection, workspace, page.name(), page.limit + 1)
    )
    return views.KeyList(*page.cut([_view(record) for record in found], lambda key: key.id))


async def revoke(runtime: Runtime, workspace: str, key_id: str) -> None:
    if not await runtime.transactions.write(
        lambda connection: keys.revoke(connection, workspace, key_id, time.time())
    ):
        raise NotFound(f"The workspace {workspace} has no key {key_id}.", code="key_not_found")
    runtime.keys.forget()


def _view(record: KeyRecord) -> views.Key:
    spent = record.spent_usd if record.spent_month >= month_of(time.time()) else 0
    return views.Key(
        id=record.id,
        workspace=record.workspace,
        agent=record.agent,
        hint=record.hint,
        created_at=moment(record.created_at),
        name=record.name,
        access=record.access,
        expires_at=moment(record.expires_at) if record.expires_at else None,
        models=jsontext.loads(record.models) if record.models else None,
        monthly_usd=record.monthly_usd,
        spent_usd=None if record.monthly_usd is None else round(spent, DECIMALS),
    )

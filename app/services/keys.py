"""Issuing, listing and revoking keys."""

import secrets
import time

from app.errors import NotFound
from app.services.access import digest_of_key
from app.services.pages import Page, moment
from app.services.runtime import Runtime
from app.store import keys, scopes
from app.store.db.database import Connection
from app.store.keys import KeyRecord
from app.views import access as views


async def issue(runtime: Runtime, workspace: str, agent: str | None, name: str | None) -> views.NewKey:
    key = f"cutline-{secrets.token_urlsafe(32)}"
    # The id starts with the time, so that a list in order of id is in order of age.
    key_id = f"key_{time.time_ns() // 1000:x}{secrets.token_hex(4)}"
    record = KeyRecord(key_id, digest_of_key(key.encode()), workspace, key[-4:], agent, time.time(), name)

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
    return views.Key(
        record.id, record.workspace, record.agent, record.hint, moment(record.created_at), record.name
    )

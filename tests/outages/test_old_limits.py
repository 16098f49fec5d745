"""Of the limits that the first release learned, an upgrade keeps those that its exchanges bear out."""

import json
import time

from alembic import command
from alembic.config import Config
from sqlalchemy import text

from app import lanes
from app.settings import Settings
from app.store import exchanges, windows
from app.store.db.opening import connect, migrate
from tests.support.environment import ROOT
from tests.support.marks import on_both_databases

# For each model: its learned limit, and the prompt and stated limit of each of its exchanges.
LEARNED = {
    "right": (4096, [(3900, None), (2000, 4096)]),
    "an excess": (600, [(19_000, None), (300, 600)]),
    "a size": (21_037, [(12_000, 21_037)]),
    "an echo": (200, [(100, None)]),
}
CONVERSATION = text(
    "INSERT INTO conversations VALUES (:pk, 'w', :model, 'a', 'chat', '', '', '', '', 0, 0, false,"
    " :stats, :stats, :stats, :stats, 0, 0)"
)
EXCHANGE = text(
    "INSERT INTO exchanges (conversation, message_id, position, turn, created_at, outcome)"
    " VALUES (:pk, '', 0, 0, 0, :stats)"
)
WINDOW = text("INSERT INTO windows VALUES ('upstream', :model, NULL, :limit, :now)")


def write_as_released(connection):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(ROOT / "migrations"))
    command.upgrade(config, "0001")
    for pk, (model, (limit, answered)) in enumerate(LEARNED.items(), 1):
        rows = []
        for prompt, stated in answered:
            state = {"fingerprint": "released", **({"stated_limit": stated} if stated else {})}
            stats = {"model": model, "usage": {"prompt": prompt}, "state": state}
            rows.append({"pk": pk, "model": model, "stats": json.dumps(stats).encode()})
        connection.execute(CONVERSATION, rows[-1])
        connection.execute(EXCHANGE, rows)
        connection.execute(WINDOW, {"model": model, "limit": limit, "now": time.time()})


@on_both_databases
async def test_wrong_limits_go_from_models_and_conversations_and_a_right_one_stays(new_database):
    settings = Settings(database_url=new_database(), demo=True)
    store = connect(settings)
    await store.change_schema(write_as_released)

    await migrate(settings)

    def read(connection):
        latest = dict(connection.execute(text("SELECT id, latest FROM conversations")).all())
        states = {model: exchanges.decode(latest[model]).state for model in LEARNED}
        return {
            model: (
                windows.known(connection, "upstream", model, "w", "a").learned,
                state.stated_limit,
                state.fingerprint,
            )
            for model, state in states.items()
        }

    assert await store.read(read, lanes.REST) == {
        "right": (4096, 4096, "released"),
        "an excess": (None, None, ""),
        "a size": (None, None, ""),
        "an echo": (None, None, "released"),
    }
    await store.close()

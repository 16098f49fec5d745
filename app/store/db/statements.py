"""Running the statements that every request runs.

On SQLite, SQLAlchemy's work around a small statement takes several times as long as the statement. So these
are compiled once and handed to the driver. They must be module constants, with no expanding parameter.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlalchemy.dialects import sqlite

from app.store.tables.columns import ExactText

_SQLITE = sqlite.dialect(paramstyle="named")
_TEXT = ExactText()


class _Compiled(NamedTuple):
    sql: str
    constants: dict[str, Any]
    texts_in: list[str]
    texts_out: list[int]

    def parameters(self, values: dict[str, Any]) -> dict[str, Any]:
        texts = {name: _TEXT.process_bind_param(values[name], _SQLITE) for name in self.texts_in}
        return {**values, **self.constants, **texts}


@cache
def _compiled(statement: Any, names: tuple[str, ...]) -> _Compiled:
    compiled = statement.compile(dialect=_SQLITE, column_keys=list(names))
    binds = compiled.bind_names.items()
    return _Compiled(
        sql=compiled.string,
        constants={name: bind.value for bind, name in binds if name not in names},
        texts_in=[name for bind, name in binds if isinstance(bind.type, ExactText)],
        texts_out=[
            at for at, column in enumerate(statement.exported_columns) if isinstance(column.type, ExactText)
        ],
    )


def fetch(connection: Connection, statement: Any, **values: Any) -> Sequence[Sequence[Any]]:
    """Run a query. Rows are plain sequences, and SQLite gives a boolean as 0 or 1."""
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, values).all()
    compiled = _compiled(statement, tuple(values))
    rows = connection.connection.cursor().execute(compiled.sql, compiled.parameters(values)).fetchall()
    for at in compiled.texts_out:
        rows = [(*row[:at], _TEXT.process_result_value(row[at], _SQLITE), *row[at + 1 :]) for row in rows]
    return rows  # type: ignore[no-any-return]


def run(connection: Connection, statement: Any, *rows: dict[str, Any]) -> None:
    """Run a statement once for each of the rows, which all have the same names."""
    if connection.dialect.name != "sqlite":
        connection.execute(statement, rows)
        return
    compiled = _compiled(statement, tuple(rows[0]))
    connection.connection.cursor().executemany(compiled.sql, [compiled.parameters(row) for row in rows])

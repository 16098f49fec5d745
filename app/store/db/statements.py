"""A fast path for the statements that every request runs.

On SQLite, SQLAlchemy's overhead for a small statement is several times the statement's own time. So these are
compiled once, cached, and passed straight to the driver. They must be module constants, with no expanding
parameter.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlalchemy.dialects import sqlite

from app.store.tables.columns import ExactText

_SQLITE = sqlite.dialect(paramstyle="qmark")
_TEXT = ExactText()
_ROWS_AT_ONCE = 200
_VALUES = re.compile(r"(?<=VALUES )\([?, ]+\)")


class _Compiled(NamedTuple):
    sql: str
    names: list[str]
    """The name of the parameter for each placeholder."""
    constants: dict[str, Any]
    text_parameters: list[int]
    """The indexes of the `ExactText` parameters, which must be encoded."""
    text_columns: list[int]
    """The indexes of the `ExactText` result columns, which must be decoded."""

    def parameters(self, values: dict[str, Any]) -> list[Any]:
        ordered = [*map((values | self.constants if self.constants else values).__getitem__, self.names)]
        for at in self.text_parameters:
            ordered[at] = _TEXT.process_bind_param(ordered[at], _SQLITE)
        return ordered


@cache
def _compiled(statement: Any, names: tuple[str, ...]) -> _Compiled:
    compiled = statement.compile(dialect=_SQLITE, column_keys=list(names))
    binds = {name: bind for bind, name in compiled.bind_names.items()}
    return _Compiled(
        sql=compiled.string,
        names=compiled.positiontup,
        constants={name: bind.value for name, bind in binds.items() if name not in names},
        text_parameters=[
            at for at, name in enumerate(compiled.positiontup) if isinstance(binds[name].type, ExactText)
        ],
        text_columns=[
            at for at, column in enumerate(statement.exported_columns) if isinstance(column.type, ExactText)
        ],
    )


def fetch(connection: Connection, statement: Any, **values: Any) -> Sequence[Sequence[Any]]:
    """Run a query. Rows are plain sequences, and SQLite returns a boolean as 0 or 1."""
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, values).all()
    compiled = _compiled(statement, tuple(values))
    rows = connection.connection.cursor().execute(compiled.sql, compiled.parameters(values)).fetchall()
    for at in compiled.text_columns:
        rows = [(*row[:at], _TEXT.process_result_value(row[at], _SQLITE), *row[at + 1 :]) for row in rows]
    return rows  # type: ignore[no-any-return]


def run(connection: Connection, statement: Any, *rows: dict[str, Any]) -> None:
    """Run a statement once for each of the rows, which all have the same names."""
    if connection.dialect.name != "sqlite":
        connection.execute(statement, rows)
        return
    compiled = _compiled(statement, tuple(rows[0]))
    connection.connection.cursor().executemany(compiled.sql, [*map(compiled.parameters, rows)])


def insert_all(connection: Connection, statement: Any, rows: Iterable[dict[str, Any]]) -> None:
    """Insert any number of rows. All of the statement's parameters must be in its VALUES.

    On SQLite each statement inserts many rows, since a thread must wait for the GIL after every statement.
    """
    rest = iter(rows)
    while some := list(islice(rest, _ROWS_AT_ONCE)):
        if len(some) < _ROWS_AT_ONCE or connection.dialect.name != "sqlite":
            run(connection, statement, *some)
            continue
        compiled, values = _compiled(statement, tuple(some[0])), list[Any]()
        for row in some:
            values += compiled.parameters(row)
        sql = _VALUES.sub(lambda group: ",".join([group[0]] * _ROWS_AT_ONCE), compiled.sql)
        connection.connection.cursor().execute(sql, values)

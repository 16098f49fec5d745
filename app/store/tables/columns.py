"""The column types and columns that tables share."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Text,
    TypeDecorator,
    text,
)

from app.jsontext import utf8


class ExactText(TypeDecorator[str]):
    """A column for users' text, stored as UTF-8 bytes.

    PostgreSQL's text type refuses NUL, and neither driver accepts a lone surrogate in a string.
    """

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else utf8(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode("utf-8", "surrogatepass")


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def zero_by_default(*names: str) -> list[Column[Any]]:
    return [Column(name, Integer, nullable=False, server_default="0") for name in names]


def owner(primary_key: bool = False) -> Column[int]:
    """Return the `conversation` column, which makes a row be deleted with its conversation."""
    key = ForeignKey("conversations.pk", ondelete="CASCADE")
    return Column("conversation", BigInteger, key, nullable=False, primary_key=primary_key)


def anchor() -> list[Column[Any]]:
    """Return the columns that tie a row to a message."""
    return [*required(Text, "message_id"), *required(Integer, "position", "turn")]


def only_where(condition: str) -> dict[str, Any]:
    """Return the options that make an index partial."""
    return dict.fromkeys(("sqlite_where", "postgresql_where"), text(condition))

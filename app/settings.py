"""Settings, from flags, `CUTLINE_*` variables and a `.env` file, in that order."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, Json, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.core.history.message import Api
from app.core.policy import PolicyPatch
from app.core.prices import Price
from app.errors import Invalid

ENV_FILE = Path(".env")
PREFIX = "CUTLINE_"
_CLI_ONLY_SETTINGS = ("url", "key")


class StartupError(Exception):
    """The service cannot start. The message is one line that names the cause."""


def _base_url(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"\s", value):
        raise ValueError("must be an http:// or https:// URL, such as http://localhost:11434/v1")
    if url.username or url.fragment:
        raise ValueError("must hold no user name, password or #fragment")
    return value


def _database_url(value: str) -> str:
    if not re.match(r"sqlite(\+\w+)?:///(?!:memory:).|postgres(ql)?(\+\w+)?://", value):
        raise ValueError("must be sqlite:///path/to/file or postgresql://user:password@host/database")
    return value


def _key(value: str) -> str:
    if not re.fullmatch(r"[!-~]+", value):
        raise ValueError("must be printable ASCII with no spaces or typographic quotes")
    return value


def _consistent(policy: PolicyPatch) -> PolicyPatch:
    try:
        policy.layer()
    except Invalid as error:
        raise ValueError(error.message) from None
    return policy


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Secret = Annotated[str, AfterValidator(_key)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Auth = Literal["bearer", "x-api-key", "api-key"]
"""The header in which an upstream takes its key."""


class UpstreamSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: BaseUrl
    api_key: Secret | None = Field(None, repr=False)
    models: list[str] = Field(min_length=1)
    api: Api | None = None
    auth: Auth | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=ENV_FILE,
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        str_strip_whitespace=True,
    )

    host: str = "127.0.0.1"
    port: int = Field(8700, ge=1, le=65535)
    workers: int = Field(1, ge=1)
    demo: bool = False
    no_auth: bool = False
    admin_key: Secret | None = Field(None, repr=False)

    upstream_url: BaseUrl = "https://api.openai.com/v1"
    upstream_api_key: Secret | None = Field(None, repr=False)
    upstream_auth: Auth | None = None
    upstreams: Annotated[Json[list[UpstreamSettings]], NoDecode] = Field("[]")  # type: ignore[arg-type]
    upstream_timeout: Seconds = 600
    connect_timeout: Seconds = 10

    database_url: Annotated[str, AfterValidator(_database_url)] | None = Field(None, repr=False)
    database_pool_size: int = Field(10, ge=1)
    database_timeout: Seconds = 5
    store_wait: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30
    on_outage: Literal["refuse", "relay"] = "refuse"
    retention_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    policy: Annotated[Json[PolicyPatch], AfterValidator(_consistent), NoDecode] = Field("{}")  # type: ignore[assignment]
    prices: Annotated[Json[dict[str, Price]], NoDecode] = Field("{}")  # type: ignore[arg-type]
    update_prices: bool = False

    max_body_bytes: int = Field(64 * 1024 * 1024, ge=1024)
    max_held_bytes: int = Field(1024 * 1024 * 1024, ge=1024)
    max_messages: int = Field(200_000, ge=1)

    summary_timeout: Seconds = 120
    summary_wait: Seconds = 15
    summary_retry: Seconds = 1
    summary_lease: Seconds = 10
    compact_wait: Seconds = 20

    shutdown_timeout: int = Field(60, ge=1)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"


def load_settings(*, env_file: bool = True) -> Settings:
    if env_file:
        _check_env_file()
    try:
        return Settings(_env_file=ENV_FILE if env_file else None)
    except ValidationError as error:
        first = error.errors()[0]
        name, *path = map(str, first["loc"])
        where = ".".join([PREFIX + name.upper(), *path])
        raise StartupError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None


def _check_env_file() -> None:
    """Refuse lines of `.env` that would be silently skipped.

    A mistyped admin key would otherwise leave the service open.
    """
    if not ENV_FILE.is_file():
        return
    try:
        with ENV_FILE.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except (OSError, UnicodeError) as error:
        raise StartupError(f"{ENV_FILE} cannot be read as UTF-8 text: {error}") from None
    known = {PREFIX + name.upper() for name in (*Settings.model_fields, *_CLI_ONLY_SETTINGS)}
    defined = set(os.environ)
    for line in lines:
        text = line.original.string
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        where = f"{ENV_FILE} line {line.original.line + blank_lines}"
        name = (line.key or "").upper()
        if line.error or (name and line.value is None) or not name.isprintable():
            raise StartupError(f"{where}: expected NAME=value, in UTF-8")
        if PREFIX in name and name not in known:
            raise StartupError(f"{where}: {line.key!a} is not a setting")
        parts = parse_variables(line.value or "") if name in known else ()
        if any(
            isinstance(part, Variable) and part.default is None and part.name not in defined for part in parts
        ):
            raise StartupError(f"{where}: {name} holds a ${{...}} that names no variable")
        defined.add(line.key or "")

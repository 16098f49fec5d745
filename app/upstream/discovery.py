"""Asking a server, or a maintained table, how large a model's window is."""

import asyncio
from functools import lru_cache
from urllib.parse import quote

from app import jsontext
from app.core.history.message import Api
from app.dialects.content import count_at
from app.errors import UpstreamFailed
from app.jsontext import Json
from app.upstream.client import Headers, Upstream

# Where each kind of server puts the window in an entry of its model list.
_WINDOW_PATHS = (
    ("max_model_len",),  # vLLM
    ("meta", "n_ctx"),  # llama.cpp
    ("max_input_tokens",),  # Anthropic
    ("max_context_length",),  # Mistral
    ("context_length",),  # OpenRouter, and Ollama's loaded models
    ("context_window",),  # Groq
)
_PROBE_SECONDS = 5


async def listed_window(upstream: Upstream, model: str, api: Api, credential: Headers) -> int | None:
    """Ask the upstream for a model's window, trying the routes of each known kind of server."""

    async def get(path: str, query: str = "", at_root: bool = True) -> Json:
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                answer = await upstream.call(
                    "GET", path, api=api, credential=credential, query=query, at_root=at_root
                )
                body = await answer.read()
        except (UpstreamFailed, TimeoutError):
            return {}
        return jsontext.loads_object(body) if answer.ok else {}

    listed = jsontext.objects_in(
        (await get("models", "limit=1000" if api == "messages" else "", at_root=False)).get("data")
    )
    # llama.cpp serves its one model under any name.
    only = [entry for entry in listed if len(listed) == 1 and entry.get("owned_by") == "llamacpp"]
    if window := _window_in(_named(listed, model) or only):
        return window
    # Ollama's other routes report the size that a model was trained for, not the one it is loaded with.
    if window := _window_in(_named(jsontext.objects_in((await get("api/ps")).get("models")), model)):
        return window
    if window := count_at(
        await get("props", f"model={quote(model)}"), "default_generation_settings", "n_ctx"
    ):
        return window
    for entry in jsontext.objects_in((await get("api/v1/models")).get("models")):  # LM Studio
        for instance in jsontext.objects_in(entry.get("loaded_instances")):
            if model in (entry.get("key"), instance.get("id")):
                return count_at(instance, "config", "context_length")
    return None


@lru_cache(maxsize=1024)
def tabled_window(model: str) -> int | None:
    """Return a model's window from the genai-prices table, if it is listed there."""
    # Imported here, since a deployment that knows its windows never needs the table's memory.
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(input_tokens=1), model.rpartition("/")[2]).model.context_window
    except (LookupError, ValueError):
        return None


def _named(entries: list[Json], model: str) -> list[Json]:
    names = (model, f"{model}:latest")
    return [entry for entry in entries if any(entry.get(key) in names for key in ("id", "name", "model"))]


def _window_in(entries: list[Json]) -> int | None:
    return next(filter(None, [count_at(entry, *path) for entry in entries for path in _WINDOW_PATHS]), None)

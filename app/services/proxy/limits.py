"""Checking a proxied request against the limits of its key."""

from collections.abc import Iterator

from app import jsontext
from app.dialects.base import Fields, member
from app.errors import Forbidden
from app.services.key_limits import require_model
from app.services.proxy.client import ClientRequest
from app.services.runtime import Runtime

# OpenRouter and LiteLLM take further models here, to try if the first fails.
_FALLBACK_FIELDS = ("models", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks")


def check_key(
    runtime: Runtime, client: ClientRequest, model: str, fields: Fields, *, is_free: bool = False
) -> None:
    """Raise unless the key allows every model that a request could reach, and has budget left."""
    if not client.caller.limited_key_id:
        return
    for each in (model, *_other_models_in(fields)):
        runtime.key_limits.check(client.caller, each, is_free=is_free)
    if client.caller.monthly_usd is not None and member(fields, "background"):
        problem = (
            "This key has a budget, and Cutline would not learn what a response in the background costs."
        )
        raise Forbidden(problem, param="background")
    if client.deployment and runtime.upstreams.serving(model).has_deployments:
        require_model(client.caller, client.deployment)


def _other_models_in(fields: Fields) -> Iterator[str]:
    """Yield the models that a request names in its tools and in a gateway's fallback fields."""
    # Anthropic's advisor tool and OpenAI's image tool each name a model of their own.
    tools = jsontext.objects_in(member(fields, "tools"))
    yield from (str(tool["model"]) for tool in tools if tool.get("model"))
    for name in _FALLBACK_FIELDS:
        listed = member(fields, name) or []
        for item in listed if isinstance(listed, list) else [listed]:
            # An item of unknown shape yields an empty name, which only the glob `*` allows.
            yield item if isinstance(item, str) else str(jsontext.as_object(item).get("model", ""))

"""The parts of the OpenAPI file that FastAPI cannot derive from the routes."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from app.api.bodies import Body, ConversationImport
from app.core.policy import PolicyPatch
from app.jsontext import Json
from app.names import LONGEST_NAME, NAME_PATTERN
from app.views.common import ErrorEnvelope

INTRODUCTION = (
    "Cutline stands between an LLM client and an LLM API. It stores each conversation whole, sends the model "
    "a context that fits, and shows where the cut fell. A key is needed only when `CUTLINE_ADMIN_KEY` is set."
)

_SCHEMAS = "#/components/schemas/"
# Given the class as a `model`, FastAPI would build a validator for each status of each route.
_ERROR_CONTENT = {"application/json": {"schema": {"$ref": _SCHEMAS + ErrorEnvelope.__name__}}}
ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": _ERROR_CONTENT}
    for status, description in {
        400: "The body is not JSON.",
        401: "The key is missing or wrong.",
        403: "The key belongs to another scope, or is limited.",
        404: "There is no such conversation, message or key.",
        409: "The conversation's state does not allow it; `code` says why.",
        413: "The body is too large.",
        415: "The body is compressed.",
        422: "A value is wrong; `param` names it.",
        429: "The key has spent its monthly budget.",
        503: "The database is unavailable.",
    }.items()
}

_HELLO = [{"role": "user", "content": "Hello"}]
_PROXIED: dict[str, tuple[str, str, Json]] = {
    "chat/completions": ("create_chat_completion", "OpenAI's Chat Completions", {"messages": _HELLO}),
    "responses": ("create_response", "OpenAI's Responses", {"input": _HELLO}),
    "messages": ("create_message", "Anthropic's Messages", {"messages": _HELLO, "max_tokens": 1024}),
}
_NAME = {"type": "string", "pattern": NAME_PATTERN, "maxLength": LONGEST_NAME}
_HEADERS = {
    "X-Workspace": (_NAME, "The key's workspace, else `default`, unless given."),
    "X-Agent": (_NAME, "The key's agent, else `default`, unless given."),
    "X-Conversation-Id": (_NAME, "Without one, the conversation is recognised by its history."),
    "X-User-Id": ({"type": "string"}, "The end user, in UTF-8. It goes before the body's `user`."),
    "X-Project": ({"type": "string"}, "The project that a new conversation belongs to, percent-encoded."),
    "X-Folder": (_NAME, "A name for the caller's working folder, to which an MCP search can be narrowed."),
    "X-Run-Id": (_NAME, "Tags the request, so that a report can be narrowed to it."),
    "Idempotency-Key": ({"type": "string"}, "A repeat gets the stored reply, with no second turn."),
    "X-History": (
        {"type": "string", "enum": ["full", "append"]},
        "`append`: the request holds only new messages.",
    ),
}


def complete(app: FastAPI) -> None:
    """Make the app's OpenAPI document include the proxy's routes, the security scheme and extra schemas."""
    generate_openapi = app.openapi

    def completed_openapi() -> Json:
        document = generate_openapi()
        components = document["components"]
        schemas = components["schemas"]
        template = _SCHEMAS + "{model}"
        error = TypeAdapter(ErrorEnvelope).json_schema(ref_template=template, mode="serialization")
        schemas |= error.pop("$defs") | {ErrorEnvelope.__name__: error}
        components["schemas"] = schemas = dict(sorted(schemas.items()))
        imported = ConversationImport.model_json_schema(ref_template=template)
        schemas |= imported.pop("$defs")
        schemas["ConversationImport"] = {**imported, "examples": [{"messages": _HELLO}]}
        # A generated client sends the default of every field that its caller omits, which would set a whole
        # policy.
        for name in (PolicyPatch.__name__, *(body.__name__ for body in Body.__subclasses__())):
            for field in schemas[name]["properties"].values():
                field.pop("default", None)
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        document["paths"] |= {f"/v1/{path}": {"post": _proxied(*names)} for path, names in _PROXIED.items()}
        return document

    app.openapi = completed_openapi  # type: ignore[method-assign]


def _proxied(operation_id: str, api: str, example: Json) -> Json:
    """Build the OpenAPI operation for one of the proxy's routes."""
    an_object = {"schema": {"type": "object", "additionalProperties": True}}
    return {
        "tags": ["proxy"],
        "operationId": operation_id,
        "summary": operation_id.replace("_", " ").title(),
        "description": f"{api}, with the context cut by policy. Bodies and errors are the upstream's own.",
        "parameters": [
            {"name": name, "in": "header", "schema": schema, "description": description}
            for name, (schema, description) in _HEADERS.items()
        ],
        "requestBody": {
            "required": True,
            "content": {"application/json": {**an_object, "example": {"model": "demo", **example}}},
        },
        "responses": {
            "200": {
                "description": "The upstream's reply; with `stream`, its events.",
                "headers": {
                    "X-Conversation-Id": {"schema": {"type": "string"}},
                    "X-Context-Hidden-Turns": {"schema": {"type": "integer"}},
                },
                "content": {"application/json": an_object, "text/event-stream": {}},
            },
            "default": {
                "description": "An error, in this API's envelope.",
                "content": {"application/json": an_object},
            },
        },
    }

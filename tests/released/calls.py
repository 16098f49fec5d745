"""Making a recorded call to a server, and noting its answer as plain data."""

import json
from pathlib import Path

from tests.operation.keys import ADMIN_KEY, UPSTREAM_KEY
from tests.support.server import Server

DATABASE = Path(__file__).with_name("format-0001.db")
ANSWERS = Path(__file__).with_name("answers.json")
PROXY_HEADERS = ("x-conversation-id", "x-context-hidden-turns")


def server_with_keys(folder, upstream, **options):
    return Server(folder, upstream.url, admin_key=ADMIN_KEY, upstream_api_key=UPSTREAM_KEY, **options)


def answer_to(call, server, upstream):
    """The status and body of a REST call. For a model's call: the status, headers and upstream requests."""
    body = call.get("body")
    model = upstream.models[body["model"]] if call["path"].startswith("/v1/") else None
    earlier = len(model.requests) if model else 0
    response = server.http.request(
        call["method"],
        call["path"],
        content=None if body is None else json.dumps(body),
        headers={"content-type": "application/json"} | call.get("headers", {}),
    )
    if not model:
        return {"status": response.status_code, "body": response.json() if response.content else None}
    return {
        "status": response.status_code,
        "headers": {name: response.headers.get(name) for name in PROXY_HEADERS},
        "upstream": [request.body for request in model.requests[earlier:]],
    }

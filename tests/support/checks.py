"""Assertions on HTTP replies."""


def ok(response, *statuses):
    """Check the status (any success by default) and return the JSON body."""
    assert response.status_code in (statuses or range(200, 300)), response.text
    return response.json() if response.content else None


def failure(response, status, code=None):
    """Check that this is an error in OpenAI's envelope, and return what is inside."""
    error = ok(response, status)["error"]
    assert error.keys() >= {"message", "type", "param", "code"}
    assert error["message"]
    assert "Traceback" not in error["message"]
    assert code in (None, error["code"])
    return error


def proxy_failure(response, status, api):
    """Like `failure`, in the envelope of the API that was called."""
    if api != "messages":
        return failure(response, status)
    body = ok(response, status)
    assert body["type"] == "error"
    assert body["error"]["type"]
    assert body["error"]["message"]
    return body["error"]

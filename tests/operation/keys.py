"""Keys, for the tests that turn authentication on."""

from tests.support.checks import ok

ADMIN_KEY = "admin-key-of-the-tests"
UPSTREAM_KEY = "upstream-key-of-the-tests"


def issue_key(server, workspace, agent=None, **terms):
    body = ({"agent": agent} if agent else {}) | terms
    return ok(server.http.post(f"/api/v1/workspaces/{workspace}/keys", json=body), 201)


def bearer(issued):
    return {"authorization": f"Bearer {issued['key']}"}

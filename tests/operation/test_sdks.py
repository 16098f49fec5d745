"""Clients generated from the OpenAPI file run the examples of docs/sdks.md, by that page's own commands."""

import re
import shlex
import shutil

import pytest

from tests.operation.programs import run
from tests.support.environment import ROOT, require
from tests.support.server import Server

PAGE = (ROOT / "docs/sdks.md").read_text()
DOCUMENTED_URL = "http://127.0.0.1:8700"
# These continue each example with the routes that the page leaves out.
MORE_CALLS = {
    "python": """
from cutline_client.api.money import get_report
from cutline_client.api.policy import preview_workspace_retention
from cutline_client.api.privacy import erase_user, redact_text

chat["workspace"] = "more"
messages = [message | {"content": "A private sentence"} for message in messages]
history = models.ConversationImport.from_dict({"messages": messages, "user": "u"})
import_conversation.sync(**chat, body=history)
print(redact_text.sync(**chat, body=models.RedactRequest(text="A private sentence")).count)
print(preview_workspace_retention.sync("more", client=client, days=7).count)
print(len(get_report.sync("more", client=client, by=models.GetReportBy.MODEL).data))
print(erase_user.sync("more", "u", client=client).count)
""",
    "ts": """
const workspace = "/api/v1/workspaces/{workspace}";
const path = { workspace: "more", conversation_id: "typescript", user: "u" };
const messages = roles.map((role) => ({ role, content: "A private sentence" }));
await client.PUT(chat, { params: { path }, body: { messages, user: "u" } });
const redacted = await client.POST(`${chat}/redact`, { params: { path }, body: { text: "A private" } });
const idle = await client.GET(`${workspace}/retention`, { params: { path, query: { days: 7 } } });
const report = await client.GET(`${workspace}/report`, { params: { path, query: { by: "model" } } });
const user = await client.DELETE(`${workspace}/users/{user}`, { params: { path } });
console.log([redacted.data?.count, idle.data?.count, report.data?.data.length, user.data?.count].join("\\n"));
""",
}
# The text is redacted in six messages and in the title.
MORE_PRINTED = "7\n0\n0\n1\n"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(upstream, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), upstream.url, flags=["--demo"]) as server:
        yield server


@pytest.mark.parametrize(("language", "file"), [("python", "example.py"), ("ts", "example.mts")])
def test_the_example_prints_what_the_page_says(demo, tmp_path, language, file):
    [example] = blocks(language)
    assert DOCUMENTED_URL in example
    (tmp_path / file).write_text(example.replace(DOCUMENTED_URL, demo.url) + MORE_CALLS[language])
    # The locked tools stand in for the page's `install` commands.
    (tmp_path / "openapi").symlink_to(ROOT / "openapi")
    if language == "ts":
        require(shutil.which("npx") and (ROOT / "node_modules").is_dir(), "Node with `npm ci`")
        (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    [commands] = [block.splitlines() for block in blocks("sh") if file in block]
    env = {"PYTHONPATH": "cutline-client", "no_proxy": "127.0.0.1", "npm_config_offline": "true"}

    *generating, printed = [
        run(*shlex.split(command), cwd=tmp_path, env=env)
        for command in commands
        if " install " not in command
    ]

    assert not re.search(r"warn|⚠", "".join(generating), re.IGNORECASE), generating
    assert [printed] == [each + MORE_PRINTED for each in blocks("text")]

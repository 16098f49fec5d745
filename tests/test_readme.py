"""The README's tour runs as it is written, and the manual's links lead somewhere."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support.environment import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tour_shows_a_cut_a_compaction_and_an_undo(start_server):
    require(shutil.which("curl"), "curl")
    server = start_server(flags=["--demo"])
    [tour] = re.findall(r"```sh\n(BASE=.*?)```", PAGES[0].read_text(), re.DOTALL)
    script = "export no_proxy=*\n" + tour.replace("http://127.0.0.1:8700", server.url)

    output = subprocess.run(["bash", "-e", "-c", script], capture_output=True, text=True, check=True).stdout

    *_, three, four, compaction, five, undone, context, usage = map(json.loads, output.splitlines())
    assert [said(reply) for reply in (three, four)] == [["one", "two", "three"], ["two", "three", "four"]]
    assert (compaction["status"], compaction["hidden_turns"]) == ("done", 4)
    assert [text[:7] for text in said(five)] == ["Summary", "five"]
    assert undone["status"] == "undone"
    assert {"role": "user", "content": "four"} in context["messages"]
    assert context["boundary"]["reason"] == "turns"
    assert usage["totals"]["requests"] == 5


def said(reply):
    return re.findall(r"^- user: (.*)", reply["choices"][0]["message"]["content"], re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

"""The commands that call the REST API."""

import io
import json
import os
import re
import subprocess
import sys
import webbrowser
from pathlib import Path

import pytest

from app.cli import cutline as group
from app.cli.assignments import parse_assignments
from app.cli.terminal import bill
from tests.support.environment import LOOPBACK, ROOT, free_port, unique
from tests.support.marks import on_both_databases
from tests.support.replies import Error, Raw, Say, Tokens


def cells(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


@pytest.fixture
def chat(converse, upstream):
    model = upstream.model(name=f"{unique('route')}/gpt-4o", default=Say("Answer", usage=Tokens(1000, 100)))
    chat = converse(model=model, id="trip", agent="planner")
    chat.talk(3)
    return chat


def test_ls_show_and_report_print_tables(cutline, chat):
    here = ["--workspace", chat.workspace]

    header, row = cells(cutline("ls", *here).out)
    assert (header[0], row[:3], row[-1]) == ("ID", ["trip", "planner", "3"], "[q1] Question")
    assert cutline("ls", *here, "--agent", "nobody").out == "No conversations.\n"

    shown = cells(cutline("show", "trip", *here, "-n", "2").out)
    assert ["History", "3 turns, 6 messages"] in shown
    assert dict(shown[:7])["Cost"].startswith("$0.0105 for 3 requests.")
    assert shown[-2:] == [["3", "user", "yes", "[q3] Question"], ["3", "assistant", "yes", "Answer"]]

    reported = cells(cutline("report", *here, "--by", "agent").out)
    assert reported[1] == ["planner", "3", "3,000", "0", "300", "$0.0105", "$0.0105"]


def test_a_narrow_terminal_keeps_ids_whole_and_puts_the_title_below(cutline, converse, monkeypatch):
    chat = converse(id="0567c346-1994-458a-a0ac-ff3a8fcc81cf", agent="claude-code")
    chat.say("Plan a weekend in Porto")
    os.environ.update(COLUMNS="80", LINES="24")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    _, row, title = cutline("ls", "-w", chat.workspace).out.splitlines()

    assert (row.split()[:3], title) == ([chat.id, "claude-code", "1"], "    [q1] Plan a weekend in Porto")


def test_json_is_what_the_routes_give(cutline, chat):
    def printed(*arguments):
        return json.loads(cutline(*arguments, "-w", chat.workspace, "--json").out)

    assert printed("ls")["data"] == [chat.get()]
    assert printed("show", "trip")["cost"] == chat.get("/cost")
    assert printed("policy", "-c", "trip") == chat.get("/policy")
    assert printed("report")["total"]["usd"] == 0.0105
    assert printed("simulate", "trip", "keep_turns=0")["cuts"] == 2
    assert printed("compact", "trip")["id"] == printed("undo", "trip")["id"]


def test_compact_waits_for_the_summary_and_undo_takes_it_back(cutline, chat, summarizer):
    chat.summarize_with(summarizer)
    here = ["trip", "-w", chat.workspace]

    assert cutline("compact", *here, "--dry-run").out.startswith("Would hide 3 turns")
    assert chat.boundary() is None
    said = cutline("compact", *here, "--keep-turns", "1", "--focus", "the hotel").out
    assert said.startswith("Hid 2 turns under a summary")
    assert chat.boundary()["summary"] in said
    assert "the hotel" in json.dumps(summarizer.last.body)
    assert cutline("undo", *here).out == "Took back the cut that hid 2 turns.\n"
    assert chat.boundary() is None

    summarizer.default = Error(500, "Out of order")
    failed = cutline("compact", *here)
    assert (failed.status, failed.out) == (1, "")
    assert "Out of order" in failed.err


def test_policy_sets_and_resets_fields_at_the_level_that_is_named(cutline, chat):
    here = ["policy", "-w", chat.workspace]
    cutline(*here, "keep_turns=9", "compact_at=0.9")
    cutline(*here, "--agent", "planner", "strategy=keep_opening")
    shown = cells(cutline(*here, "--conversation", "trip", "keep_turns=null").out)

    assert ["compact_at", "workspace", "0.9"] in shown
    assert ["strategy", "agent", "keep_opening"] in shown
    assert ["keep_turns", "conversation", "null"] in shown
    assert ["keep_turns", "workspace", "9"] in cells(
        cutline(*here, "-c", "trip", "--reset", "keep_turns").out
    )
    assert ["keep_turns", "default", "null"] in cells(cutline("policy").out)


def test_simulate_sets_the_change_beside_the_policy_in_force(cutline, chat):
    shown = cells(cutline("simulate", "trip", "keep_turns=0", "-w", chat.workspace).out)
    assert ["Cuts", "0", "2"] in shown
    assert ["User messages still sent", "100%", "33%"] in shown


def test_a_conversations_text_cannot_steer_the_terminal(cutline, converse, summarizer):
    hostile = "[bold]a\x1b]0;title\x07\x9b2J\t\u202e\ud83c:smile:z"
    chat = converse()
    chat.summarize_with(summarizer)
    summarizer.default = hostile
    chat.say(hostile, reply=hostile)

    for arguments in (["ls"], ["show", "chat"], ["compact", "chat"]):
        printed = cutline(*arguments, "-w", chat.workspace).out
        assert "[bold]a\ufffd]0;title\ufffd\ufffd2J \ufffd\ufffd:smile:z" in printed
        assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "variables", "named"),
    [
        (["show", "absent"], {}, "no conversation absent"),
        (["undo", "../policy"], {}, "not an id"),
        (["policy", "-w", "some", "keep_turns=many"], {}, "keep_turns"),
        (["policy", "-w", "some", "--reset", "colour"], {}, "colour"),
        (["simulate", "absent", "keep_turns"], {}, "FIELD=VALUE"),
        (["report", "--since", "yesterday"], {}, "since"),
        (["report", "--by", "colour"], {}, "--by"),
        (["ls"], {"CUTLINE_URL": f"http://{LOOPBACK}:{free_port()}"}, "cutline serve"),
        (["ls"], {"CUTLINE_URL": "localhost:8700"}, "CUTLINE_URL"),
        (["ls"], {"CUTLINE_KEY": "“key”"}, "CUTLINE_KEY"),
        (["run", "claude"], {"PATH": ""}, "claude is not installed"),
    ],
)
def test_a_failure_is_one_line(cutline, arguments, variables, named):
    os.environ.update(variables)
    status, out, err = cutline(*arguments)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert named in err


def test_the_address_may_be_a_base_url_in_an_env_file(cutline, server, upstream):
    del os.environ["CUTLINE_URL"]
    Path(".env").write_text(f"CUTLINE_URL={server.url}/v1/\r\n", encoding="utf-8-sig")
    assert cutline("ls", "-w", "empty").out == "No conversations.\n"


def test_the_commands_do_not_import_the_server(server):
    script = "import sys, app.cli; app.cli.cutline.main(['ls'], standalone_mode=False); print(*sys.modules)"
    env = {"CUTLINE_URL": server.url, "PYTHONPATH": str(ROOT)}
    loaded = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=True).stdout
    assert not {b"fastapi", b"sqlalchemy", b"uvicorn", b"pydantic", b"httpx"} & set(loaded.split())


@pytest.mark.parametrize("name", group.commands)
def test_help_has_an_example(cutline, name):
    assert f"\n    cutline {name}" in cutline(name, "--help").out


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("true", True), ("False", False), ("null", None), ("None", None), ("0.5", 0.5), (".5", 0.5)],
        *[("64_000", 64000), ("64,000", "64,000"), ("drop", "drop"), ('"5"', "5"), ("NaN", "NaN")],
        *[("a=b c", "a=b c"), ("[]", []), ('["a", "*b"]', ["a", "*b"]), ("[Skill, *_x]", ["Skill", "*_x"])],
    ],
)
def test_values_are_read_as_people_type_them(typed, value):
    [read] = parse_assignments([f"field={typed}"]).values()
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("usd", "without", "unpriced", "words"),
    [
        (1, 3, 0, "$1.0000 for 5 requests. Without Cutline, an estimated $3.0000: it saved about $2.0000."),
        (30, 20, 0, "$30.00 for 5 requests. Without Cutline, an estimated $20.00: it added about $10.00."),
        (1e-6, 1e-6, 2, "<$0.0001 for 3 requests, and 2 more with no known price."),
        (None, None, 5, "5 requests with no known price"),
    ],
)
def test_a_bill_says_what_is_estimated_unknown_or_dearer(usd, without, unpriced, words):
    sums = {"requests": 5, "unpriced_requests": unpriced, "usd": usd, "usd_without_cutline": without}
    assert bill(sums).startswith(words)


@on_both_databases
def test_an_id_may_be_a_unique_prefix_or_last(cutline, converse, workspace):
    def meant(typed):
        status, out, err = cutline("export", typed, "-w", workspace)
        return err if status else json.loads(out)["id"]

    for name in ("trip", "trip-2", "Tram", "a_1"):
        converse(id=name).say(name)
    converse(id="a_1:helper", headers={"x-parent-session-id": "a_1"}).say()

    assert [*map(meant, ["trip", "trip-", "T", "a", "a_1:", "last"])] == [
        *("trip", "trip-2", "Tram", "a_1", "a_1:helper", "a_1")
    ]
    assert meant("tr") == "cutline: More than one id starts with tr: trip-2, trip\n"
    assert all("no conversation" in meant(typed) for typed in ("_", "tra"))
    converse(id="last").say()
    converse(id="later").say("Later")
    assert meant("last") == "last"


@pytest.mark.parametrize(("answer", "flags"), [("y\n", []), ("", ["--yes"]), ("\n", []), ("", [])])
def test_rm_asks_first(cutline, chat, monkeypatch, answer, flags):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    status, _, err = cutline("rm", "tr", "-w", chat.workspace, *flags)
    erased = bool(flags or answer.strip())
    assert (status, chat.rest("GET").status_code) == ((0, 404) if erased else (1, 200))
    assert ('Erase trip, "[q1] Question", with its 6 messages?' in err) != bool(flags)


def test_show_prints_the_users_words_and_not_the_clients(cutline, converse):
    chat = converse("messages", headers={"user-agent": "claude-cli/2"})
    chat.ask(f"<system-reminder>{'Rules. ' * 90}</system-reminder>\nFix the rounding", marked=False)
    assert ["1", "user", "yes", "Fix the rounding"] in cells(
        cutline("show", "last", "-w", chat.workspace).out
    )


@on_both_databases
def test_costs_are_shown_by_project_and_run(cutline, chat, converse):
    here = ["-w", chat.workspace]
    for project, run, turns in (("shop", "run_a1", 2), ("blog", "run_a2", 1)):
        converse(model=chat.model, id=project, headers={"x-project": project, "x-run-id": run}).talk(turns)

    assert cells(cutline("ls", *here).out)[2][:5] == ["shop", "default", "2", "shop", "$0.0070"]
    cutline("rm", "shop", "--yes", *here)
    by_project = [row[:2] for row in cells(cutline("report", "--by", "project", *here).out)[1:4]]
    assert by_project == [["(none)", "3"], ["shop", "2"], ["blog", "1"]]
    assert "for 2 requests" in cutline("report", "--run", "run_a1", *here).out
    assert "for 1 request." in cutline("report", "--run", "last", *here).out
    assert "run_a2, run_a1" in cutline("report", "--run", "run_a", *here).err


def test_keys_are_created_listed_and_revoked(cutline, start_server):
    server = start_server(admin_key="admin")
    os.environ.update(CUTLINE_URL=server.url, CUTLINE_KEY="admin")

    key = cutline("keys", "-w", "acme", "create", "--agent", "bot", "--name", "Support").out.strip()

    with server.client(key) as holder:
        assert holder.get("/api/v1/access").json()["workspace"] == "acme"
        _, row = cells(cutline("keys", "-w", "acme").out)
        assert (row[1:3], row[-1]) == (["bot", key[-4:]], "Support")
        assert cutline("keys", "revoke", row[0][:8], "-w", "acme", "--yes").out == f"Revoked {row[0]}.\n"
        assert holder.get("/api/v1/access").status_code == 401
    assert cutline("keys", "ls", "-w", "acme").out == "No keys.\n"


@pytest.mark.parametrize("session", [b"", b"[]", b'{"session_id": 7}', b'{"session_id": "trip"}'])
def test_the_status_line_is_one_short_line_whatever_fails(cutline, monkeypatch, session):
    os.environ["CUTLINE_URL"] = f"http://{LOOPBACK}:{free_port()}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(session)))
    assert cutline("status", "--status-line") == (0, "Cutline: Status not available\n", "")


def test_status_ignores_the_env_file(cutline, chat):
    os.environ["CUTLINE_PORT"] = os.environ.pop("CUTLINE_URL").rpartition(":")[2]
    Path(".env").write_text(f"CUTLINE_URL=http://{LOOPBACK}:{free_port()}")
    line = cutline("status", "-w", chat.workspace).out
    assert re.fullmatch(r"1,100 tokens · next cut above [\d,]+ · 0 cuts · \$0.0105 · no saving yet\n", line)


def test_console_opens_the_running_servers_page(cutline, chat, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (opened := []).append)
    printed = cutline("console", "last", "-w", chat.workspace).out
    assert opened == [printed.strip()] == [f"{chat.server.url}/#/w/{chat.workspace}/c/trip"]


def test_inside_a_run_last_is_never_another_runs_conversation(cutline, chat):
    os.environ["CUTLINE_RUN"] = json.dumps({"url": chat.server.url, "workspace": chat.workspace, "id": "new"})
    assert cutline("rm", "last", "--yes").err == "cutline: This run has no conversation yet.\n"
    assert "trip" in cutline("ls").out


def test_an_older_server_is_named(cutline, upstream, monkeypatch):
    monkeypatch.setitem(upstream.routes, "/api/v1/access", Raw([b'{"role": "admin"}']))
    os.environ["CUTLINE_URL"] = upstream.url
    assert "older Cutline" in cutline("ls").err

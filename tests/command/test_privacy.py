"""`cutline redact`, `erase`, and the limits of `keys create`."""

import io
import json
import sys

import pytest

from tests.privacy.words import listed

KEY = "-----BEGIN KEY-----\nabcdef\n-----END KEY-----"


@pytest.mark.parametrize(
    "saved", [KEY.encode(), f"{KEY}\n".encode("utf-8-sig"), f"{KEY}\n".replace("\n", "\r\n").encode()]
)
def test_redact_reads_a_file_however_it_was_saved(cutline, converse, monkeypatch, saved):
    chat = converse()
    chat.say(f"Use {KEY} now")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))

    done = cutline("redact", "last", "-w", chat.workspace)

    assert (done.status, done.out) == (0, "Redacted it 1 time, in chat.\n")
    assert chat.stored()[0]["content"] == chat.get()["title"] == "[q1] Use [redacted] now"


def test_redact_names_what_it_cannot_do(cutline, converse, monkeypatch):
    chat = converse()
    chat.say()
    assert "not stored" in cutline("redact", "chat", "elsewhere", "-w", chat.workspace).out
    assert "6 to" in cutline("redact", "chat", "short", "-w", chat.workspace).err
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(KEY.encode("utf-16"))))
    assert "UTF-8" in cutline("redact", "chat", "-w", chat.workspace).err


@pytest.mark.parametrize("user", ["u1", "..", "a/b"])
def test_erase_takes_only_that_user(cutline, converse, workspace, user):
    for id, name in (("own", user), ("other", "u2")):
        (chat := converse(id=id, body={"user": name})).say()
    assert [
        it["id"] for it in json.loads(cutline("ls", "-w", workspace, "-u", user, "--json").out)["data"]
    ] == ["own"]

    assert "Only the workspace default was searched" in cutline("erase", f"{user}-absent", "--yes").err
    assert cutline("erase", user, "-w", workspace, "--yes").out == "Erased 1 conversation.\n"

    assert [row["id"] for row in listed(chat)] == ["other"]


def test_a_key_is_created_and_listed_with_its_limits(cutline, workspace):
    limits = (
        "--access",
        "chat",
        "--model",
        "a*",
        "--model",
        "b",
        "--monthly-usd",
        "50",
        "--expires-at",
        "2999-06-15",
    )
    assert cutline("keys", "create", "-w", workspace, *limits).status == 0
    assert (
        "chat only, a* b, $0.00 of $50.00 this month, until 2999-06-1" in cutline("keys", "-w", workspace).out
    )
    assert "expires_at" in cutline("keys", "create", "-w", workspace, "--expires-at", "tomorrow").err


@pytest.mark.parametrize("assignment", ["retention_days=1", "retention-days=null"])
def test_a_run_cannot_set_a_retention_period(cutline, assignment):
    done = cutline("run", "--policy", assignment, "claude")
    assert (done.status, "retention_days" in done.err) == (2, True)

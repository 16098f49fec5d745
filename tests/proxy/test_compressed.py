"""Request bodies in gzip and zstd."""

import gzip
import re
from pathlib import Path

import pytest

from app.api.encodings import zstd
from tests.support.checks import failure, ok
from tests.support.environment import require

COMPRESS = {"gzip": gzip.compress, "zstd": zstd.compress}
each_encoding = pytest.mark.parametrize("encoding", COMPRESS)


def post(chat, body, encoding):
    request = chat.request()
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return chat.server.http.post(request.url, content=body, headers=headers | {"content-encoding": encoding})


@each_encoding
def test_a_body_in_several_frames_is_stored_and_goes_upstream_uncompressed(converse, api, encoding):
    chat = converse(api)
    whole = chat.request().content

    ok(post(chat, COMPRESS[encoding](whole[:20]) + COMPRESS[encoding](whole[20:]), encoding.upper()))

    assert chat.model.last.texts("user") == ["[q1] Question"]
    assert "content-encoding" not in chat.model.last.headers
    assert chat.get()["turns"] == 1


@each_encoding
def test_a_body_that_expands_past_the_limit_is_refused_before_it_is_held(converse, start_server, encoding):
    chat = converse(server=start_server(max_body_bytes=4_000_000))
    bomb = COMPRESS[encoding](b" " * 10_000_000) * 200
    before = peak_memory(chat.server.process)

    error = failure(post(chat, bomb, encoding), 413)

    assert len(bomb) < 4_000_000
    assert "CUTLINE_MAX_BODY_BYTES" in error["message"]
    assert peak_memory(chat.server.process) - before < 200_000_000
    chat.say()


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status")
    require(status.exists(), "Linux's /proc")
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])


@each_encoding
@pytest.mark.parametrize("damage", [lambda it: it[:-5], lambda it: b"{}" + it, lambda it: it + b"junk"])
def test_a_damaged_body_is_named(converse, encoding, damage):
    chat = converse()
    error = failure(post(chat, damage(COMPRESS[encoding](chat.request().content)), encoding), 400)
    assert (error["message"], chat.model.requests) == (f"The body is not valid {encoding}.", [])


@pytest.mark.parametrize("encoding", ["br", "gzip, zstd"])
def test_another_encoding_is_refused(converse, encoding):
    assert "gzip or zstd" in failure(post(converse(), b"{}", encoding), 415)["message"]

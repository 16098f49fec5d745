"""The event splitter gives whole events, byte for byte, however the stream is chunked."""

import random
from itertools import accumulate, pairwise

import pytest

from app.upstream.sse import EventSplitter, data_of

ENDINGS = [b"\n", b"\r\n", b"\r"]
each_ending = pytest.mark.parametrize("ending", ENDINGS, ids=["lf", "crlf", "cr"])
PAYLOADS = [b"[DONE]", b'{"text": "a\\n\\nb"}', '"梨 \u2028 \u0085 🍐"'.encode(), b"data: nested", b"x" * 300]


def split(chunks):
    splitter = EventSplitter()
    return [event for chunk in chunks for event in splitter.feed(chunk)], splitter.rest()


def random_chunks(rng, stream, likely=()):
    """Cut at random places, some of them among the `likely` ones. A chunk may be empty."""
    cuts = rng.choices(range(len(stream) + 1), k=rng.choice([0, 1, 5, 50]))
    cuts += [place for place in likely if rng.random() < 0.5]
    return [stream[start:stop] for start, stop in pairwise([0, *sorted(cuts), len(stream)])]


def random_event(rng):
    """An event and its data."""
    payloads = rng.choices(PAYLOADS, k=rng.randrange(3))
    lines = [rng.choice([b"data: ", b"data:"]) + payload for payload in payloads]
    if not lines or rng.random() < 0.5:
        lines.insert(0, rng.choice([b": ping", b"event: delta", b"id: 7"]))
    ending = rng.choice(ENDINGS)
    return ending.join(lines) + ending * 2, b"\n".join(payloads)


@each_ending
def test_an_event_comes_out_with_its_last_byte_and_no_sooner(ending):
    event = b"event: delta" + ending + b"data: 1" + ending * 2
    splitter = EventSplitter()

    given = [splitter.feed(bytes([byte])) for byte in event]

    assert given == [[]] * (len(event) - 1) + [[event]]


@each_ending
def test_one_chunk_may_hold_several_events_and_the_start_of_another(ending):
    events = [b"data: 1" + ending * 2, b": ping" + ending * 2]
    assert split([b"".join(events) + b"data: 2" + ending]) == (events, b"data: 2" + ending)


@pytest.mark.parametrize("end", [b"\n\r\n", b"\r\n\n", b"\n\r", b"\r\n\r"])
def test_the_blank_line_may_end_otherwise_than_the_line_before_it(end):
    assert split([b"data: 1" + end + b"data: 2"]) == ([b"data: 1" + end], b"data: 2")


def test_the_rest_is_taken_only_once():
    splitter = EventSplitter()
    splitter.feed(b"data: cut off\n")

    assert [splitter.rest(), splitter.rest()] == [b"data: cut off\n", b""]
    assert splitter.feed(b"data: 1\n\n") == [b"data: 1\n\n"]


def test_an_event_of_many_megabytes_comes_out_whole():
    chunks = [b"data: ", *[b"A" * 4096] * 1000, b"\n\n"]
    assert split(chunks) == ([b"".join(chunks)], b"")


@pytest.mark.parametrize(
    ("event", "data"),
    [
        (b"data: 1\n\n", b"1"),
        (b"\xef\xbb\xbfdata: 1\n\n", b"1"),
        (b"data:1\r\n\r\n", b"1"),
        (b"event: delta\nid: 7\ndata: 1\ndata: 2\n\n", b"1\n2"),
        (b": data: a comment\n\n", b""),
        ('data: "a\u2028b\u0085c"\n\n'.encode(), '"a\u2028b\u0085c"'.encode()),
    ],
)
def test_an_events_data_is_its_data_lines_alone(event, data):
    assert data_of(event) == data


@pytest.mark.parametrize("seed", range(4))
def test_any_chunking_gives_the_events_that_were_written(seed):
    rng = random.Random(seed)
    for _ in range(500):
        written = [random_event(rng) for _ in range(rng.randrange(6))]
        events, tail = [event for event, _ in written], rng.choice([b"", b"data: cut", b"data: cut\r\n"])
        chunks = random_chunks(rng, b"".join(events) + tail, accumulate(map(len, events)))

        assert split(chunks) == (events, tail), chunks
        assert [data_of(event) for event in events] == [data for _, data in written]


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_line_endings_splits_alike_in_any_chunks_and_loses_no_byte(seed):
    rng = random.Random(seed)
    for _ in range(1000):
        stream = b"".join(rng.choices([b"data: 1", b"\n\n", *ENDINGS], k=rng.randrange(12)))
        chunks = random_chunks(rng, stream)

        events, rest = split(chunks)

        assert b"".join(events) + rest == stream, chunks
        assert (events, rest) == split([stream]), chunks

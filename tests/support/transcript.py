"""A request's messages in a form that is the same for every API, and the markers that tests follow.

The user's message of turn 3 holds `[q3]`, its answer `[a3]`, and a summary of turns 1 to 3 `[s1-3]`.
"""

import re
from dataclasses import dataclass

IMAGE_TOKENS = 1000
TOKEN = re.compile(r"[A-Za-z]{1,6}|\d{1,3}|\S")
MARKER = re.compile(r"\[q(\d+)\]|\[s(\d+)-(\d+)\]")
DIGEST = re.compile(r"<earlier_words>.*?</earlier_words>", re.DOTALL)
RECALLED = re.compile(r"<recalled_history>.*?</recalled_history>", re.DOTALL)


@dataclass(frozen=True)
class Part:
    kind: str  # text, image, call, result, reasoning or other
    text: str = ""
    call_id: str | None = None
    name: str | None = None
    open: bool = False  # a call that may be answered late, or a result that says so

    @property
    def tokens(self):
        return IMAGE_TOKENS if self.kind == "image" else count_tokens(self.text)


@dataclass
class Entry:
    role: str  # system, user, assistant or tool
    parts: list[Part]


class Transcript:
    def __init__(self, entries):
        self.entries = entries

    def __repr__(self):
        lines = (f"{e.role}: {[(p.kind, p.text[:60]) for p in e.parts]}" for e in self.entries)
        return "\n".join(lines)

    def parts(self, kind=None, role=None):
        return [
            part
            for entry in self.entries
            for part in entry.parts
            if kind in (None, part.kind) and role in (None, entry.role)
        ]

    def texts(self, role=None):
        return [part.text for part in self.parts("text", role)]

    @property
    def text(self):
        return "\n".join(part.text for part in self.parts())

    @property
    def instructions(self):
        return self.texts("system")

    @property
    def turns(self):
        """The turns whose user message is here word for word, in order."""
        return [int(turn) for turn, _, _ in self._markers() if turn]

    @property
    def summarized(self):
        """The turns that a summary here covers. A turn that was summarized twice shows twice."""
        spans = [(int(first), int(last)) for _, first, last in self._markers() if first]
        return [turn for first, last in spans for turn in range(first, last + 1)]

    @property
    def recalled(self):
        return "\n".join(RECALLED.findall("\n".join(self.texts("user"))))

    @property
    def digest(self):
        return "".join(DIGEST.findall("".join(self.texts("user"))))

    @property
    def digested(self):
        """The turns whose user message the digest quotes."""
        return [int(turn) for turn, _, _ in MARKER.findall(self.digest) if turn]

    def extends(self, earlier):
        return self.entries[: len(earlier.entries)] == earlier.entries

    def _markers(self):
        return MARKER.findall(DIGEST.sub("", RECALLED.sub("", "\n".join(self.texts("user")))))


def count_tokens(text):
    """Unlike Cutline's own estimate on purpose, so that its calibration has work to do."""
    return len(TOKEN.findall(text))


def filler(tokens):
    return " ".join(["lorem", "ipsum", "dolor", "sit", "amet"][i % 5] for i in range(tokens))


def summary_of(transcript):
    spans = []
    for turn in sorted(transcript.summarized + transcript.turns):
        if spans and spans[-1][1] == turn - 1:
            spans[-1][1] = turn
        else:
            spans.append([turn, turn])
    return " ".join(["Notes on the chat:", *(f"[s{first}-{last}]" for first, last in spans)])


def content_parts(content):
    """Read a string, or a list of text and image parts, as any of the APIs writes them."""
    if isinstance(content, str):
        return [Part("text", content)] if content else []
    return [_content_part(part) for part in content or []]


def content_text(content):
    return "".join(part.text for part in content_parts(content))


def _content_part(part):
    if part["type"] in ("text", "input_text", "output_text"):
        return Part("text", part["text"])
    return Part("image" if "image" in part["type"] else "other")

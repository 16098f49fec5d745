"""Derives a conversation's title, and the resume key by which a request without an id finds it."""

from collections.abc import Iterator, Mapping

import xxhash

from app import jsontext
from app.core.client import Client
from app.core.history import gist, steps
from app.core.history.branch import History
from app.core.history.chain import Position

TITLE_CHARACTERS = 120
LOOSE_CHARACTERS = 16
"""The length of the first half of a resume key, which does not depend on the last question.

That question may have been sent with retrieved text, which the next request no longer holds.
"""
_OPENING_MESSAGES, _LEAD_MESSAGES, _TURNS_BACK = 64, 8, 8


def title_of(history: History, parse: steps.Parse, client: Client) -> str:
    """Return the start of the first words that the user typed, or else of what they attached."""
    for position in range(min(len(history), _OPENING_MESSAGES)):
        if history[position].role == "user":
            [(_, message)] = steps.read(history, parse, position, position + 1)
            text = gist.typed(message, client)
            if text or (message.has("media") and not client.made_up(message)):
                is_all_typed = text == " ".join(message.text.split())
                return (" ".join(message.transcript.split()) if is_all_typed or not text else text)[
                    :TITLE_CHARACTERS
                ]
    return ""


def last_answer(history: History, through: int, parse: steps.Parse, client: Client) -> Position:
    """Return the position of the newest reply up to `through` that the client did not make up, or -1."""
    reply = history[through].last_reply
    while client.makes_up_turns and reply > 0 and client.made_up(parse(history.read(reply - 1, reply)[1][0])):
        reply = history[reply - 1].last_reply
    # A greeting before the first user message also comes from the client, not from the model.
    return reply if history[reply].speaker else Position(-1)


def resume_key(
    owner: Mapping[str, str], history: History, through: int, parse: steps.Parse, client: Client
) -> str:
    """Hash a history's owner, last answer and last two questions, which no rewrite changes."""
    return next(resume_keys(owner, history, through, parse, client), (0, ""))[1]


def resume_keys(
    owner: Mapping[str, str], history: History, through: int, parse: steps.Parse, client: Client
) -> Iterator[tuple[int, str]]:
    """Yield, for each answer from the newest back, its turn and the key of a history that ends there."""
    asked: dict[int, str] = {}
    while through >= 0 and (reply := last_answer(history, through, parse, client)) >= 0:
        turn, questions = history[reply].turn, list[str]()
        for each in range(turn, max(turn - _TURNS_BACK, 0), -1):
            if each not in asked:
                asked[each] = _question_of(history, each, parse, client)
            if asked[each]:
                questions.append(asked[each])
            if len(questions) == 2:
                break
        last, before = [*questions, "", ""][:2]
        answer = parse(history.read(reply, reply + 1)[1][0])
        loose = jsontext.dumps([sorted(owner.items()), gist.answered(answer), before])
        yield turn, xxhash.xxh3_64_hexdigest(loose) + xxhash.xxh3_64_hexdigest(jsontext.utf8(last))
        through = reply - 1


def _question_of(history: History, turn: int, parse: steps.Parse, client: Client) -> str:
    """Return the last words that the user typed before a turn's first reply."""
    end = steps.lead_end(history, turn)
    for body in reversed(history.read(max(history.turn_start(turn), end - _LEAD_MESSAGES), end)[1]):
        if words := _without_placeholder(gist.typed(parse(body), client)):
            return words
    return ""


def _without_placeholder(words: str) -> str:
    """Remove a trailing placeholder in brackets, which a client leaves in place of an attachment."""
    if words.endswith("]"):
        words = words.rpartition("[")[0]
    return words.strip()

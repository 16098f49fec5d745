"""What a conversation is known by: its title, for people, and its resume key, for requests with no id."""

from collections.abc import Iterator, Mapping

import xxhash

from app import jsontext
from app.core.client import Client
from app.core.history import gist, steps
from app.core.history.branch import History
from app.core.history.chain import Position

TITLE_CHARACTERS = 120
LOOSE_CHARACTERS = 16
"""So much of a resume key leaves out the last question, which may have come with retrieved text."""
_OPENING_MESSAGES, _LEAD_MESSAGES, _TURNS_BACK = 64, 8, 8


def title_of(history: History, parse: steps.Parse, client: Client) -> str:
    """Return the start of the first words that the user typed, or else of what they attached."""
    for position in range(min(len(history), _OPENING_MESSAGES)):
        if history[position].role == "user":
            [(_, message)] = steps.read(history, parse, position, position + 1)
            text = gist.typed(message, client)
            if text or (message.has("media") and not client.made_up(message)):
                all_theirs = text == " ".join(message.text.split())
                return (" ".join(message.transcript.split()) if all_theirs or not text else text)[
                    :TITLE_CHARACTERS
                ]
    return ""


def last_answer(history: History, through: int, parse: steps.Parse, client: Client) -> Position:
    """Find the newest reply up to a position that the model gave, and the client did not make up. Else -1."""
    reply = history[through].last_reply
    while client.makes_up_turns and reply > 0 and client.made_up(parse(history.read(reply - 1, reply)[1][0])):
        reply = history[reply - 1].last_reply
    # A greeting before the user has spoken is the client's too.
    return reply if history[reply].speaker else Position(-1)


def resume_key(
    owner: Mapping[str, str], history: History, through: int, parse: steps.Parse, client: Client
) -> str:
    """Name a history by its owner, its last answer and its last two questions, which no rewrite changes."""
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
        if words := _plain(gist.typed(parse(body), client)):
            return words
    return ""


def _plain(words: str) -> str:
    """Leave out a placeholder that stands at the end, in brackets, where an attachment was."""
    if words.endswith("]"):
        words = words.rpartition("[")[0]
    return words.strip()

"""Long histories, and what to ask of the requests that they lead to."""

from itertools import pairwise

from tests.support.transcript import filler

WINDOW = 4000
ROOM = 3000
"""What is left of the window beside a reply of a quarter of it."""
QUESTION = filler(200)


def preload(chat, texts):
    """Give the client earlier turns that Cutline has not seen. The next request carries them all."""
    for text in texts:
        chat.transcript.append(chat.question(text))
        chat.turn += 1
        chat.transcript.append({"role": "assistant", "content": f"Answer [a{chat.turn}]"})


def cuts(requests):
    """Each request that does not extend the one before it, as a pair with that one."""
    return [(before, after) for before, after in pairwise(requests) if not after.extends(before)]


def outputs(transcript):
    return [part.text for part in transcript.parts("result")]


def through(last, first=1):
    return list(range(first, last + 1))

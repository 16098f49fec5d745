"""English text of any length, with nothing to download: the paragraphs of Python's own help."""

import random
from pydoc_data.topics import topics

_PARAGRAPHS = [
    " ".join(paragraph.split())
    for topic in topics.values()
    for paragraph in topic.split("\n\n")
    if len(paragraph) > 120 and paragraph[0].isalpha()
]
_TEXT = "\n\n".join(dict.fromkeys(_PARAGRAPHS))


def prose(seed: random.Random, characters: int) -> str:
    start = seed.randrange(len(_TEXT) - characters)
    return _TEXT[start : start + characters].strip()

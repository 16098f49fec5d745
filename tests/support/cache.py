"""Prompt caches that match as the providers' do."""

import json

from tests.support.transcript import count_tokens
from tests.support.wire import WIRES

MARK, BREAKPOINT = "cache_control", "prompt_cache_breakpoint"
# In plain input tokens, on both providers' newest models.
READ, WRITTEN = 0.05, 1.25


def input_cost(requests):
    usages = [request.usage for request in requests]
    return sum(
        it.prompt + it.cached * (READ - 1) + it.written * (WRITTEN - 1) for it in usages if it is not None
    )


class Cache:
    """Holds the prefixes that were written. A subclass says where it writes them, and where it looks."""

    def __init__(self):
        self.prefixes = set()

    def use(self, request):
        """Return the shares of a prompt that are read and written."""
        blocks, prefixes, sizes = list(_blocks(request)), [], [0]
        for text, _ in blocks:
            prefixes.append(hash((*prefixes[-1:], text)))
            sizes.append(sizes[-1] + count_tokens(text))
        looks, writes = self.places(
            request.body, [at for at, (_, mark) in enumerate(blocks) if mark], len(blocks)
        )
        read = max((sizes[at + 1] for at in looks if prefixes[at] in self.prefixes), default=0)
        written = max([read, *(sizes[at + 1] for at in writes)]) - read
        self.prefixes.update(prefixes[at] for at in writes)
        return read / sizes[-1], written / sizes[-1]


class AnthropicCache(Cache):
    """Writes only at marks, and looks back 20 blocks from each."""

    def places(self, body, marked, count):
        marked = [*marked, count - 1] if body.get(MARK) else marked
        return [at for mark in marked for at in range(max(mark - 20, 0), mark + 1)], marked


class OpenAICache(Cache):
    """From GPT-5.6: writes at the end and at the last three breakpoints, and looks at the last 80."""

    def __init__(self):
        super().__init__()
        self.ends = set()

    def places(self, body, marked, count):
        if body.get("prompt_cache_options", {}).get("mode") == "explicit":
            return marked[-80:], marked[-4:]
        self.ends.add(count - 1)
        return sorted({*marked, *(at for at in self.ends if at < count)})[-80:], [*marked[-3:], count - 1]


def _blocks(request):
    """Yield each block's content, the same for a string as for a text part, and whether it is marked."""
    body = request.body
    instructions = {"role": "system", "content": body.get("system") or body.get("instructions") or []}
    for message in (instructions, *body[WIRES[request.api].FIELD]):
        key = "output" if "output" in message else "content"
        content, rest = message.get(key) or [], {k: v for k, v in message.items() if k not in (key, "type")}
        blocks = [{"text": content}] if isinstance(content, str) else content
        for block in blocks or [{}]:
            bare = {name: value for name, value in block.items() if name not in (MARK, BREAKPOINT, "type")}
            yield json.dumps([rest, bare], sort_keys=True), MARK in block or BREAKPOINT in block

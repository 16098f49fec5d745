"""Compares messages by what a rewrite preserves: the words that the user typed, and the model's answer."""

import re
from collections.abc import Sequence

from app.core.client import Client
from app.core.history.identity import canonical
from app.core.history.message import ParsedMessage, Part
from app.jsontext import objects_in

# People type tags too, so a tagged block counts as the client's only if its name suggests context, or if it
# is a content part by itself.
_CONTEXT_TAG = (
    r"(?:[a-z]+[_-])*(?:context|reminder|env|environment|date|datetime|time|timestamp|today|now|system|memory"
    r"|memories|metadata|state|status|retrieved|sources|session|workspace|cwd|current)(?:[_-][a-z]+)*"
)
_CONTEXT = re.compile(rf"<({_CONTEXT_TAG})(?: [^<>]*)?>.*?(?:</\1>|(?P<open>\Z))", re.DOTALL | re.IGNORECASE)
_ONE_BLOCK = re.compile(r"\s*<([\w-]+)(?: [^<>]*)?>.*</\1>\s*", re.DOTALL)
_BRACKETED_LINE = re.compile(
    r"^[^\S\n]*\[(?:author's note|note|system|reminder|context|current|today|date|time|image|file|attachment)"
    r"\b[^\[\]\n]*\][^\S\n]*$",
    re.MULTILINE | re.IGNORECASE,
)
_LONGEST_PLACEHOLDER = 200
# An id counts as random if it has a long run of letters and digits, with many distinct characters, that
# switches between upper case, lower case and digits.
_LONG_RUN, _STRETCH = re.compile(r"[A-Za-z0-9]{8,}"), re.compile(r"[A-Z]+|[a-z]+|[0-9]+")
_FEWEST_DISTINCT, _FEWEST_STRETCHES = 6, 3


def typed(message: ParsedMessage, client: Client) -> str:
    """Return the user's words, with whitespace collapsed, and without a client's context blocks and notes."""
    if message.role not in ("user", "tool"):
        return ""
    texts = [part for part in message.parts if part.kind == "text"]
    plain = [part for part in texts if not _ONE_BLOCK.fullmatch(part.text)]
    if plain and len(plain) < len(texts) and not client.own_text:
        message = ParsedMessage(message.api, message.json, message.role, plain)
    words = _CONTEXT.sub(lambda found: found[0] if found["open"] is not None else " ", client.words(message))
    return " ".join((_BRACKETED_LINE.sub("", words) if "[" in words else words).split())


def is_note(message: ParsedMessage, client: Client) -> bool:
    """Tell whether a message is a note: one that the client wrote, with nothing from the user in it."""
    if message.role != "user":
        return message.role == "system"
    return bool(client.made_up(message)) or not (typed(message, client) or message.has("media"))


def answered(message: ParsedMessage) -> tuple[str, ...]:
    """Return what a reply says and calls, without call ids, reasoning or a hosted tool's details."""
    calls = [f"{part.name} {canonical(part.text)}" for part in message.parts if part.kind == "call"]
    return tuple(filter(None, [" ".join(message.text.split()), *calls]))


def same_words(stored: ParsedMessage, resent: ParsedMessage, client: Client, is_last_turn: bool) -> bool:
    """Tell whether a user message that has changed still holds just what the user typed and attached."""
    if client.made_up(stored) or client.made_up(resent):
        return client.made_up(stored) == client.made_up(resent)
    before, now = typed(stored, client), typed(resent, client)
    had, has = _attachments(stored), _attachments(resent)
    if not set(has) <= set(had):
        return False
    if len(has) < len(had):
        placeholders = len(had) - len(has)
        return before in now and len(now) - len(before) <= placeholders * _LONGEST_PLACEHOLDER
    if before == now:
        # If a message holds only a bracketed line, the user wrote that line, so a change to it is an edit.
        return bool(before) or not _BRACKETED_LINE.search(stored.text) or stored.role == "tool"
    # A client may send retrieved text around a question once, and only the question in later requests.
    ahead, question, after = stored.text.rpartition(resent.text.strip() or "\0")
    ahead, after = ahead.rstrip(" "), after.lstrip(" ")
    set_apart = (not ahead or ahead[-1] in "\n:>") and (not after or after[0] in "\n<")
    return bool(is_last_turn and question and set_apart and "\n" in ahead + after)


def same_answer(stored: ParsedMessage, resent: ParsedMessage) -> bool:
    """Tell whether a reply that has changed is still what the model answered."""
    if answered(stored) == answered(resent):
        # Reasoning may be resent as text, but a hosted tool's item only matches an item of the same type.
        hosted = stored.has("other") or resent.has("other")
        return not hosted or stored.json.get("type") == resent.json.get("type")
    before, now = _calls(stored), _calls(resent)
    if not before and not now and same_data([stored], [resent]):
        return True
    if stored.text.split() != resent.text.split():
        return False
    if not now:
        return bool(stored.text)
    return len(before) == len(now) and all(map(_is_pruned_call, before, now))


def is_distinctive(reply: Sequence[ParsedMessage]) -> bool:
    """Tell whether a reply could be recognised by `share_a_call_id` or `same_data`."""
    return bool(_random_call_ids(reply) or _data_in(reply))


def share_a_call_id(stored: Sequence[ParsedMessage], resent: Sequence[ParsedMessage]) -> bool:
    """Tell whether two replies hold a call with the same random-looking id."""
    return not _random_call_ids(stored).isdisjoint(_random_call_ids(resent))


def same_data(stored: Sequence[ParsedMessage], resent: Sequence[ParsedMessage]) -> bool:
    """Tell whether a resent reply's text is the same JSON as the stored reply's structured output."""
    calls = [canonical(part.text) for message in stored for part in _calls(message)]
    return bool(data := _data_in(resent)) and (data == _data_in(stored) or [data] == calls)


def _data_in(reply: Sequence[ParsedMessage]) -> str:
    """Return a reply's text in canonical form if it looks like JSON and there are no calls, or else ""."""
    text = "".join([message.text for message in reply]).strip()
    return canonical(text) if text.startswith(("{", "[")) and not any(map(_calls, reply)) else ""


def _random_call_ids(reply: Sequence[ParsedMessage]) -> set[str]:
    """Return the ids that look random. Some servers only count their calls, or repeat the tool's name."""
    named = [(call.call_id or "", call.name or " ") for message in reply for call in _calls(message)]
    # A call of the provider's own tool is an item or a block with an `id`.
    holders = [it for message in reply for it in (message.json, *objects_in(message.json.get("content")))]
    named += [
        (str(it.get("id")), " ") for it in holders if str(it.get("type")).endswith(("_call", "_tool_use"))
    ]
    return {
        call_id
        for call_id, name in named
        for run in _LONG_RUN.findall(call_id.replace(name, " "))
        if len(set(run)) >= _FEWEST_DISTINCT and len(_STRETCH.findall(run)) >= _FEWEST_STRETCHES
    }


def _is_pruned_call(stored: Part, resent: Part) -> bool:
    """Tell whether a resent call is the stored one, with the same arguments or under half their length."""
    same_call = (stored.name, stored.call_id) == (resent.name, resent.call_id)
    return same_call and (
        canonical(stored.text) == canonical(resent.text) or 2 * len(resent.text) < len(stored.text)
    )


def _calls(message: ParsedMessage) -> list[Part]:
    return [part for part in message.parts if part.kind == "call"]


def _attachments(message: ParsedMessage) -> list[str]:
    return [part.source for part in message.parts if part.kind == "media"]

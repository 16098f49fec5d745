"""Computes message ids.

Stored ids and turn numbers depend on every line here, so this module reads messages with its own tables, and
not through the dialects. A dialect can therefore support a new kind of block without changing any id, because
this module still reads it as an unknown block. Any change in behaviour here needs a new VERSION, and a
migration that recomputes what is stored.

An id survives what clients do to a message that they resend. They drop reasoning and cache marks, trim
replies, serialise arguments differently, and swap strings for lists of parts.
"""

import hashlib
import json
import re
from typing import Any, NamedTuple

from app import jsontext
from app.core.history.message import ParsedMessage, Role
from app.jsontext import Json

VERSION = 1

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_MEDIA = {
    **dict.fromkeys(("image_url", "image", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("input_audio", "audio_url"), "audio"),
    **dict.fromkeys(("file", "input_file", "document"), "file"),
    "video_url": "video",
}
_ARGUMENT_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_OUTPUT_ITEMS = {f"{call}_call_output" for call in ("function", "custom_tool", "local_shell", "apply_patch")}
_IGNORED_KEYS = {"cache_control", "prompt_cache_breakpoint", "id", "status", "citations", "annotations"}
_LONGEST_WORD = 2000
_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)


class Identity(NamedTuple):
    """A message's content hash, and the two properties that decide whether it starts a turn."""

    digest: bytes
    role: Role
    has_media: bool


class _Piece(NamedTuple):
    kind: str
    text: str
    call_id: str = ""
    source: str = ""
    """A call's name; otherwise a URL, encoded data or a signature."""
    encoded: bool = False


def identify(message: ParsedMessage) -> Identity:
    """Hash a message's content, ignoring what clients change on resending. It reads only `api` and `json`."""
    role, pieces = _READERS[message.api](message.json)
    said = "".join([piece.text for piece in pieces if piece.kind == "text"])
    fields = [role, _INLINE_REASONING.sub("", said).strip() if role == "assistant" else said]
    has_media = False
    for kind, text, call_id, source, _ in pieces:
        has_media |= kind == "media"
        if kind == "call":
            fields += [kind, call_id, source, canonical(text)]
        elif kind != "text" and (kind != "reasoning" or all(each.kind == kind for each in pieces)):
            fields += [kind, call_id, text, source]
    return Identity(hashlib.sha256(jsontext.dumps(fields)).digest(), role, has_media)


def id_after(parent_id: str, identity: Identity) -> str:
    """Return a message's id, which hashes its parent's id too, and so depends on every earlier message."""
    return hashlib.sha256(parent_id.encode() + identity.digest).hexdigest()[:32]


def _chat(message: Json) -> tuple[Role, list[_Piece]]:
    role = _ROLES[message["role"]]
    if role == "tool":
        return role, [_result(message.get("content"), message.get("tool_call_id"))]
    pieces = _content(message.get("content"))
    if role == "assistant":
        pieces.append(_Piece("text", message.get("refusal") or ""))
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
        for call in [*(message.get("tool_calls") or []), *legacy]:
            kind, key = ("custom", "input") if call.get("custom") else ("function", "arguments")
            target = call.get(kind) or {}
            pieces.append(_call(target.get("name"), call.get("id"), target.get(key)))
    return role, pieces


def _messages(message: Json) -> tuple[Role, list[_Piece]]:
    def piece(block: Json) -> _Piece:
        if block.get("type") == "tool_use":
            return _call(block.get("name"), block.get("id"), block.get("input"))
        if block.get("type") == "tool_result":
            return _result(block.get("content"), block.get("tool_use_id"))
        return _block(block)

    content = message.get("content")
    pieces = [piece(block) for block in content] if isinstance(content, list) else _content(content)
    answers = message["role"] == "user" and any(each.kind == "result" for each in pieces)
    return "tool" if answers else _ROLES[message["role"]], pieces


def _responses(item: Json) -> tuple[Role, list[_Piece]]:
    kind, call_id = item.get("type") or "message", item.get("call_id") or ""
    if kind == "message":
        return _ROLES[item["role"]], _content(item.get("content"))
    if kind in _ARGUMENT_KEYS:
        return "assistant", [_call(item.get("name"), call_id, item.get(_ARGUMENT_KEYS[kind]))]
    if kind in _OUTPUT_ITEMS:
        return "tool", [_result(item.get("output"), call_id)]
    if kind == "shell_call_output":
        streams = jsontext.objects_in(item.get("output"))
        printed = [str(each[name]) for each in streams for name in ("stdout", "stderr") if each.get(name)]
        return "tool", [_Piece("result", "\n".join(printed), call_id)]
    if kind == "reasoning":
        thoughts = jsontext.objects_in(item.get("summary")) + jsontext.objects_in(item.get("content"))
        text = "\n".join(str(thought.get("text", "")) for thought in thoughts)
        return "assistant", [_Piece("reasoning", text, source=item.get("encrypted_content") or "")]
    if kind.endswith(("_output", "_response")):
        return "tool", [_unknown(item)]
    call = [_call(kind, call_id, "")] if call_id or kind.endswith("_request") else []
    return "assistant", [*call, _unknown(item)]


_READERS = {"chat": _chat, "messages": _messages, "responses": _responses}


def _content(content: Any) -> list[_Piece]:
    if isinstance(content, str):
        return [_Piece("text", content)] if content else []
    return [_block(block) for block in content or []]


def _block(block: Json) -> _Piece:
    kind = block.get("type") or ""
    if kind in _TEXT_KEYS:
        return _Piece("text", block.get(_TEXT_KEYS[kind]) or "")
    if kind in ("thinking", "redacted_thinking"):
        thought = block.get("thinking")
        nested = "".join(str(item.get("text", "")) for item in jsontext.objects_in(thought))
        return _Piece("reasoning", thought if isinstance(thought, str) else nested)
    if kind in _MEDIA and jsontext.as_object(block.get("source")).get("type") not in ("text", "content"):
        return _Piece("media", _MEDIA[kind], source="\0".join(_strings(block)), encoded=True)
    return _unknown(block)


def _call(name: str | None, call_id: str | None, arguments: Any) -> _Piece:
    text = (
        arguments if arguments is None or isinstance(arguments, str) else jsontext.dumps(arguments).decode()
    )
    return _Piece("call", text or "", call_id or "", name or "")


def _result(content: Any, call_id: str | None) -> _Piece:
    pieces = _content(content)
    text = "\n".join([f"[{piece.text}]" if piece.encoded else piece.text for piece in pieces])
    return _Piece("result", text, call_id or "", "".join([piece.source for piece in pieces]))


def _unknown(block: Json) -> _Piece:
    strings = _strings(block)
    words = [text for text in strings if len(text) < _LONGEST_WORD or " " in text or not text.isascii()]
    return _Piece("other", " ".join(words), source="\0".join(strings), encoded=len(words) < len(strings))


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [text for key in sorted(value.keys() - _IGNORED_KEYS) for text in _strings(value[key])]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [] if value is None else [str(value)]


def canonical(arguments: str) -> str:
    """Return a call's arguments as normalised JSON, or unchanged if they are not JSON."""
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments

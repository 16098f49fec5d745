"""Reading and rewriting the content shapes that the three APIs share."""

from collections.abc import Callable
from typing import Any

from app import jsontext
from app.core.history.message import Part, Role
from app.core.planning.reducers.base import Rewrite
from app.dialects.base import Malformed
from app.jsontext import Json

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_MEDIA = {
    "image_url": "image",
    "image": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "input_audio": "audio",
    "audio_url": "audio",
    "video_url": "video",
    "file": "file",
    "input_file": "file",
    "document": "file",
}
# Clients add, move and drop these between requests.
_VOLATILE = {"cache_control", "prompt_cache_breakpoint", "id", "status", "citations", "annotations"}
_THINKING = ("thinking", "redacted_thinking")
_MARKS = {"cache_control", "prompt_cache_breakpoint"}
# A longer string without a space is encoded data, which costs nothing like its length in tokens.
_LONGEST_WORD = 2000


def text_at(holder: Json, key: str, where: str = "") -> str:
    """Return a string field, or "" if it is absent. Raises Malformed, with `where` as its holder's path."""
    value = holder.get(key)
    if value is not None and not isinstance(value, str):
        raise Malformed(f"{where}.{key}", "must be a string")
    return value or ""


def objects_at(holder: Json, key: str, expected: str = "a list of objects") -> list[Json]:
    """Return a field that is a list of objects, or [] if it is absent. Raises Malformed for anything else."""
    value = holder.get(key)
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(f".{key}", f"must be {expected}")
    return value


def count_at(holder: Any, *path: str) -> int | None:
    """Return the count at a path of keys, or None if it is missing or not a plausible whole number."""
    for key in path:
        holder = jsontext.as_object(holder).get(key)
    return holder if type(holder) is int and 0 <= holder < 2**31 else None


def read_block(block: Json, where: str) -> Part:
    """Classify one content block. `where` is its path, for errors."""
    kind = text_at(block, "type", where)
    if kind in _TEXT_KEYS:
        return Part("text", text_at(block, _TEXT_KEYS[kind], where))
    if kind in _THINKING:
        thought = block.get("thinking")
        nested = "".join(str(item.get("text", "")) for item in jsontext.objects_in(thought))
        return Part("reasoning", thought if isinstance(thought, str) else nested)
    source = jsontext.as_object(block.get("source"))
    if kind in _MEDIA and source.get("type") not in ("text", "content"):
        return Part("media", _MEDIA[kind], source=opaque(block).source, media=1)
    return opaque(block)


def read_content(
    holder: Json, key: str = "content", read: Callable[[Json, str], Part] = read_block
) -> list[Part]:
    """Classify a content field, which may be a string or a list of blocks."""
    content = holder.get(key)
    if isinstance(content, str):
        return [Part("text", content)] if content else []
    blocks = objects_at(holder, key, "a string or a list of objects")
    return [read(block, f".{key}[{index}]") for index, block in enumerate(blocks)]


def read_result(holder: Json, key: str, call_id: str) -> Part:
    """Read a tool result's content as a single part, with a placeholder for each attachment in its text."""
    parts = read_content(holder, key)
    text = "\n".join([f"[{part.text}]" if part.media else part.text for part in parts])
    sources = "".join([part.source for part in parts])
    media, running = sum([part.media for part in parts]), holder.get("status") == "running"
    failed = holder.get("is_error") is True or holder.get("status") == "failed"
    return Part(
        "result", text, None, call_id, sources, media, tools_named_in(holder.get(key)), running, failed
    )


def tools_named_in(blocks: Any) -> tuple[str, ...]:
    """Return the deferred tools that some blocks refer to, and so load."""
    references = [block for block in jsontext.objects_in(blocks) if block.get("type") == "tool_reference"]
    return tuple(str(block.get("tool_name") or block.get("name")) for block in references)


def settings_in(value: Any, path: str = "setting") -> list[str]:
    """Return a name for each value in a nested object of settings, made from the keys that lead to it."""
    if not isinstance(value, dict):
        return [path]
    return [name for key in sorted(value) for name in settings_in(value[key], f"{path} {key}")]


def arguments_text(arguments: Any) -> str:
    """Return a call's arguments as text, encoding them as JSON if they are not a string."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return jsontext.dumps(arguments).decode()


def rewritten_arguments(arguments: Any, rewrite: Rewrite) -> str:
    text = arguments_text(arguments)
    return rewrite(Part("call", text)) or text


def with_thinking(message: Json, rewrite: Rewrite) -> Json:
    """Leave out the thinking blocks that a rewrite empties. A signed block cannot be changed."""
    if not isinstance(blocks := message.get("content"), list) or not blocks:
        return message
    left = [
        block
        for block in blocks
        if block.get("type") not in _THINKING or rewrite(read_block(block, "")) != ""
    ]
    # The APIs refuse a message with no content.
    return {**message, "content": left or [{"type": "text", "text": "[Cutline left out earlier thinking.]"}]}


def opaque(block: Json) -> Part:
    """Read a block of an unknown kind, which counts by the strings that it holds."""
    strings = strings_in(block)
    words = [text for text in strings if len(text) < _LONGEST_WORD or " " in text or not text.isascii()]
    return Part("other", " ".join(words), source="\0".join(strings), media=int(len(words) < len(strings)))


def with_attachments(message: Json, rewrite: Rewrite, text_part: Callable[[str], Json]) -> Json:
    """Put text in place of a message's attachments. A cache mark on one stays."""

    def replaced(block: Json) -> Json:
        part = read_block(block, "") if block.get("type") in _MEDIA else None
        text = rewrite(part) if part and part.kind == "media" else None
        return block if text is None else text_part(text) | {key: block[key] for key in block.keys() & _MARKS}

    content = message.get("content")
    return (
        {**message, "content": [replaced(block) for block in content]}
        if isinstance(content, list)
        else message
    )


def with_result(holder: Json, key: str, call_id: str | None, rewrite: Rewrite) -> Json:
    """Rewrite a result's text. A cache mark on its content moves to the new text."""
    result = read_result(holder, key, call_id or "")
    text = rewrite(result)
    if text is None or (text == result.text and not result.media):
        return holder
    blocks = jsontext.objects_in(holder.get(key))
    if marks := {name: block[name] for block in blocks for name in block.keys() & _MARKS}:
        # Only the Responses API keeps a result under `output`.
        return {**holder, key: [{"type": "input_text" if key == "output" else "text", "text": text, **marks}]}
    return {**holder, key: text}


def strings_in(value: Any) -> list[str]:
    """Return every scalar in a JSON value as a string, in key order, skipping fields that clients change."""
    if isinstance(value, dict):
        return [text for key in sorted(value.keys() - _VOLATILE) for text in strings_in(value[key])]
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [] if value is None else [str(value)]

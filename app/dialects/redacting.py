"""Redacting messages in any of the APIs, so that the upstream still accepts them."""

from typing import Any

from app import jsontext
from app.core.history.steps import Parse
from app.core.redaction import MARK, Redactor
from app.dialects.base import Dialect
from app.jsontext import Encoded, Json

STRUCTURE = {
    *("role", "type", "status", "phase", "object", "model", "finish_reason", "stop_reason"),
    *("id", "call_id", "tool_call_id", "tool_use_id", "item_id", "file_id", "tool_name"),
    *("signature", "thought_signature", "encrypted_content", "media_type", "format", "detail"),
}
"""The message fields that hold protocol values and not anyone's text, so their strings are not redacted."""
_ENCODED = ("data", "file_data", "url", "image_url")
_ADDRESSES = ("image_url", "file_url", "audio_url", "video_url")


class MessageRedactor(Redactor):
    """A redactor for JSON messages, which leaves ids, roles and encoded data unchanged."""

    def body(self, body: Encoded) -> bytes:
        """Redact a message, or any JSON that is made of messages. If nothing matches, its bytes are kept."""
        if not (self.fingerprints and body):
            return bytes(body)
        before = self.count
        value = self.value(jsontext.loads(body))
        return jsontext.dumps(value) if self.count > before else bytes(body)

    def parser(self, dialect: Dialect) -> Parse:
        """Return a function that reads messages as they are once redacted."""
        return (
            (lambda body: dialect.parse_encoded(self.body(body))) if self.encoded else dialect.parse_encoded
        )

    def value(self, value: Any, key: str = "") -> Any:
        """Redact decoded JSON. `key` is the field that holds it."""
        if isinstance(value, str):
            return self._string(value, is_arguments=key == "arguments")
        if isinstance(value, list):
            items = [(item, self.value(item)) for item in value]
            usable = [new if new == old else _usable(old, new, key) for old, new in items]
            return [new for old, new in zip(value, usable, strict=True) if new is not None or old is None]
        if not isinstance(value, dict):
            return value
        redacted = {name: self._field(value, name) for name in value}
        # Log probabilities spell the text out again.
        return redacted | {"logprobs": None} if redacted != value and value.get("logprobs") else redacted

    def _field(self, holder: Json, name: str) -> Any:
        value = holder[name]
        if isinstance(value, str):
            names_a_tool = name == "name" and holder.get("role") in (None, "tool", "function")
            if name in STRUCTURE or names_a_tool or (name in _ENCODED and _is_encoded(holder, name)):
                return value
        elif name in ("input", "arguments"):
            return self._data(value)
        return self.value(value, name)

    def _string(self, text: str, *, is_arguments: bool = False) -> str:
        redacted = self.text(text)
        if not (
            (is_arguments and redacted != text) or ("\\" in text and text.lstrip().startswith(("{", "[")))
        ):
            return redacted
        try:
            data = jsontext.loads(jsontext.utf8(redacted))
            # JSON escapes can hide a text from the search, so the decoded values are redacted too.
            return redacted if (inner := self._data(data)) == data else jsontext.dumps(inner).decode()
        except (ValueError, RecursionError):
            # Upstreams parse arguments, so if redacting a number or a quote broke the JSON, it is wrapped.
            return (
                jsontext.dumps({"note": redacted}).decode() if is_arguments and redacted != text else redacted
            )

    def _data(self, value: Any) -> Any:
        """Redact free-form JSON from a model or a tool, in which keys and numbers count as text too."""
        if isinstance(value, dict):
            return {self.text(name): self._data(item) for name, item in value.items()}
        if isinstance(value, list):
            return [*map(self._data, value)]
        if isinstance(value, str):
            return self._string(value)
        return redacted if (redacted := self.text(spelled := str(value))) != spelled else value


def _is_encoded(holder: Json, name: str) -> bool:
    if name == "data":
        return holder.get("type") in ("base64", "redacted_thinking") or "format" in holder
    return name == "file_data" or bool(holder[name].startswith("data:"))


def _usable(old: Any, new: Any, key: str) -> Any:
    """Return a redacted block, or a substitute if redacting has broken its signature or its URL.

    The substitute for a content block is a text block with the redaction mark. Anything else that is broken
    becomes None, and is dropped.
    """
    if not isinstance(old, dict):
        return new
    is_block = key in ("content", "output")
    if not (old.get("signature") or (is_block and _addresses_in(old) != _addresses_in(new))):
        return new
    is_item = old.get("type") in ("input_image", "input_file")
    return {"type": "input_text" if is_item else "text", "text": MARK} if is_block else None


def _addresses_in(block: Json) -> list[Any]:
    """Return the places from which the provider would fetch an attachment."""
    return [*map(block.get, _ADDRESSES), jsontext.as_object(block.get("source")).get("url")]

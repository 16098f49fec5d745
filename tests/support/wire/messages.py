"""Anthropic's Messages."""

import hashlib
import json
from itertools import groupby

from tests.support.environment import unique
from tests.support.rules import Refusal
from tests.support.sse import deltas, event
from tests.support.transcript import Entry, Part, content_parts, content_text

PATH = "/messages"
FIELD = "messages"
TOOL = {"name": "lookup", "input_schema": {"type": "object"}}
UNMARKABLE = ("thinking", "redacted_thinking", "fallback", "mcp_tool_listing")
ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 429: "rate_limit_error"}


def read(body):
    """A user message that holds tool results and text makes two entries."""
    entries = [Entry("system", content_parts(body["system"]))] if body.get("system") else []
    for message in body["messages"]:
        for is_result, parts in groupby(map(_part, _blocks(message)), lambda part: part.kind == "result"):
            entries.append(Entry("tool" if is_result else message["role"], list(parts)))
    return entries


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _part(block):
    if block["type"] == "tool_use":
        return Part("call", json.dumps(block["input"], sort_keys=True), block["id"], block["name"])
    if block["type"] == "tool_result":
        running = block.get("status") == "running"
        return Part("result", content_text(block.get("content")), block["tool_use_id"], open=running)
    if block["type"] in ("thinking", "redacted_thinking"):
        return Part("reasoning", block.get("thinking", ""))
    return content_parts([block])[0]


def check(body, model):
    if "max_tokens" not in body:
        raise Refusal("max_tokens: Field required")
    if "stream_options" in body:
        raise Refusal("stream_options: Extra inputs are not permitted")
    if model.exacting and json.dumps(body).count('"cache_control": {') > 4:
        raise Refusal("A maximum of 4 blocks with cache_control may be provided")
    roles = [None, *(message["role"] for message in body["messages"]), "assistant"]
    for index, message in enumerate(body["messages"]):
        blocks = _blocks(message)
        if (
            model.exacting
            and roles[index + 1] == "system"
            and (roles[index], roles[index + 2]) != ("user", "assistant")
        ):
            raise Refusal(
                f"messages.{index}: a system message must follow a user message, and precede a reply"
            )
        if (not blocks and "output_config" not in message) or any(
            block["type"] == "text" and not block["text"].strip() for block in blocks
        ):
            raise Refusal(f"messages.{index}: text content blocks must be non-empty")
        _check_blocks(message, index)
        if model.signed:
            _check_signatures(body, index)
    marks = [block.get("cache_control") for message in body["messages"] for block in _blocks(message)]
    lives = [mark.get("ttl", "5m") for mark in (*marks, body.get("cache_control")) if mark]
    if lives != sorted(lives):
        raise Refusal("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")


def _check_blocks(message, index):
    for number, block in enumerate(_blocks(message)):
        where = f"messages.{index}.content.{number}"
        is_cleared_later = message.get("clear_at") == "next_user_message"
        if block.get("cache_control") and (is_cleared_later or block["type"] in UNMARKABLE):
            raise Refusal(f"{where}.cache_control: Extra inputs are not permitted")
        if block["type"] == "compaction" and block.get("signature") and (index or number):
            raise Refusal(f"{where}: a signed compaction block must be the conversation's first block")


def _check_signatures(body, index):
    for block in _thinking(body["messages"][index : index + 1]):
        prefix, predecessor = _binding(body, body["messages"][:index])
        signed_prefix, signed_predecessor, *_ = [*block["signature"].split("."), ""]
        # The oldest blocks may be left out, but never one between two that are sent.
        if signed_prefix != prefix or predecessor not in ("", signed_predecessor):
            raise Refusal(
                f"messages.{index}.content.0: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation"
            )


def _thinking(messages):
    return [block for message in messages for block in _blocks(message) if block["type"] == "thinking"]


def _binding(body, earlier):
    """What a thinking block is bound to: a digest of the prefix, and the thinking block before it."""
    entries = read(body | {"messages": earlier})
    said = [(entry.role, part) for entry in entries for part in entry.parts if part.kind != "reasoning"]
    tools = [tool | {"cache_control": None} for tool in body.get("tools") or []]
    digest = hashlib.sha256(f"{said!a}{json.dumps(tools, sort_keys=True)}".encode()).hexdigest()[:16]
    blocks = _thinking(earlier)
    return digest, blocks[-1]["signature"].rpartition(".")[2] if blocks else ""


def error(status, message, code):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}


def overflow(tokens, window):
    return f"prompt is too long: {tokens} tokens > {window} maximum"


def render(body, say, tokens):
    content = []
    if say.reasoning is not None:
        signature = ".".join([*_binding(body, body["messages"]), unique("sig")])
        content.append({"type": "thinking", "thinking": say.reasoning, "signature": signature})
    if say.text:
        content.append({"type": "text", "text": say.text} | say.extra)
    for call in say.calls:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} | call.extra
        )
    reply = {"id": unique("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    stop = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
    reply |= {"content": content, "stop_reason": stop, "stop_sequence": None}
    if tokens:
        written = (tokens.prompt - tokens.cached) // 2 if tokens.written is None else tokens.written
        reply["usage"] = {
            "input_tokens": tokens.prompt - tokens.cached - written,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": tokens.cached,
            "output_tokens": tokens.completion,
        }
    return reply | say.body


def stream(body, reply):
    return (event({"type": kind, **fields}, named=True) for kind, fields in _events(reply))


def _events(reply):
    started = reply | {"content": [], "stop_reason": None}
    ended = {"delta": {"stop_reason": reply["stop_reason"], "stop_sequence": None}}
    if "usage" in reply:
        started["usage"] = reply["usage"] | {"output_tokens": 1}
        ended["usage"] = {"output_tokens": reply["usage"]["output_tokens"]}
    yield "message_start", {"message": started}
    for index, block in enumerate(reply["content"]):
        blank, changes = _block_deltas(block)
        yield "content_block_start", {"index": index, "content_block": block | blank}
        yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in changes)
        yield "content_block_stop", {"index": index}
    yield "ping", {}
    yield "message_delta", ended
    yield "message_stop", {}


def _block_deltas(block):
    kind = block["type"]
    if kind == "tool_use":
        pieces = deltas(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    names = ["thinking", "signature"] if kind == "thinking" else ["text"]
    pieces = [
        (name, piece)
        for name in names
        for piece in ([block[name]] if name == "signature" else deltas(block[name]))
    ]
    return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: piece} for name, piece in pieces]


def request(instructions, messages):
    return {"max_tokens": 256, "messages": messages} | ({"system": instructions} if instructions else {})


def user(text, image=None):
    if not image:
        return {"role": "user", "content": text}
    source = {"type": "base64", "media_type": "image/png", "data": image.partition(",")[2]}
    return {"role": "user", "content": [{"type": "text", "text": text}, {"type": "image", "source": source}]}


def results(outputs):
    blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in outputs]
    return [{"role": "user", "content": blocks}]


def reply_messages(reply):
    return [{"role": "assistant", "content": reply["content"]}]


def streamed_messages(events):
    blocks = []
    for item in events:
        if item["type"] == "content_block_start":
            blocks.append(dict(item["content_block"]))
        elif item["type"] == "content_block_delta":
            for name in item["delta"].keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + item["delta"][name]
        elif item["type"] == "content_block_stop" and "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    return reply_messages({"content": blocks})

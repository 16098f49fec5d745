"""A text reply in each API's shape: as one body, and as the events of a stream."""

import re
import time

from app.jsontext import Json

Shaped = tuple[Json, list[Json]]


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+", text)


def _chat(key: str, model: str, text: str, prompt: int, completion: int) -> Shaped:
    head = {"id": f"chatcmpl-{key}", "created": int(time.time()), "model": model}
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    chunk = {**head, "object": "chat.completion.chunk"}
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in _words(text)), {}]
    events: list[Json] = [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]}
        for delta in deltas
    ]
    body = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return body, [*events, {**chunk, "choices": [], "usage": usage}]


def _messages(key: str, model: str, text: str, prompt: int, completion: int) -> Shaped:
    usage = {"input_tokens": prompt, "output_tokens": completion}
    head = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    return {**head, **ending, "content": [{"type": "text", "text": text}]}, [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
            for word in _words(text)
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(key: str, model: str, text: str, prompt: int, completion: int) -> Shaped:
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {
        "id": f"msg_{key}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    head = {"id": f"resp_{key}", "object": "response", "created_at": int(time.time()), "model": model}
    usage = {"input_tokens": prompt, "output_tokens": completion, "total_tokens": prompt + completion}
    body = {**head, "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events: list[Json] = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        *(
            {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
            for word in _words(text)
        ),
        {"type": "response.output_text.done", **place, "text": text, "logprobs": []},
        {"type": "response.content_part.done", **place, "part": part},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": body},
    ]
    return body, [{**event, "sequence_number": number} for number, event in enumerate(events)]


SHAPES = {"chat": _chat, "messages": _messages, "responses": _responses}

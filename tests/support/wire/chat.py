"""OpenAI's Chat Completions."""

import json

from tests.support.environment import unique
from tests.support.rules import Refusal
from tests.support.sse import DONE, deltas, event
from tests.support.transcript import Entry, Part, content_parts, content_text

PATH = "/chat/completions"
FIELD = "messages"
TOOL = {"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}


def read(body):
    return [_entry(message) for message in body["messages"]]


def _entry(message):
    role = message["role"].replace("developer", "system")
    if role == "tool":
        return Entry(role, [Part("result", content_text(message["content"]), message["tool_call_id"])])
    parts = content_parts(message.get("content"))
    if message.get("reasoning_content"):
        parts.insert(0, Part("reasoning", message["reasoning_content"]))
    for call in message.get("tool_calls") or []:
        parts.append(Part("call", call["function"]["arguments"], call["id"], call["function"]["name"]))
    return Entry(role, parts)


def check(body, model):
    if "stream_options" in body and model.usage == "rejected":
        raise Refusal("Unrecognized request argument supplied: stream_options")
    if body.get("stream_options") and not body.get("stream"):
        raise Refusal("The 'stream_options' parameter is only allowed when 'stream' is enabled")


def error(status, message, code):
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def overflow(tokens, window):
    return (
        f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {tokens} tokens."
    )


def render(body, say, tokens):
    message = {"role": "assistant", "content": say.text or (None if say.calls else ""), **say.extra}
    if say.reasoning is not None:
        message["reasoning_content"] = say.reasoning
    if say.calls:
        message["tool_calls"] = [_tool_call(call) for call in say.calls]
    finish = "length" if say.cut_off else "tool_calls" if say.calls else "stop"
    reply = {"id": unique("chatcmpl"), "object": "chat.completion", "created": 1, "model": body["model"]}
    reply["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if tokens:
        reply["usage"] = {
            "prompt_tokens": tokens.prompt,
            "completion_tokens": tokens.completion,
            "total_tokens": tokens.prompt + tokens.completion,
            "prompt_tokens_details": {"cached_tokens": tokens.cached}
            | ({} if tokens.written is None else {"cache_write_tokens": tokens.written}),
        }
    return reply | say.body


def _tool_call(call):
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def stream(body, reply):
    head = {key: value for key, value in reply.items() if key != "usage"}
    head["object"] = "chat.completion.chunk"

    def chunk(delta, finish=None):
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    choice = reply["choices"][0]
    message = dict(choice["message"])
    texts = {name: message.pop(name, None) or "" for name in ("reasoning_content", "content")}
    calls = message.pop("tool_calls", [])
    yield chunk(message | {"content": ""})
    for name, text in texts.items():
        yield from (chunk({name: piece}) for piece in deltas(text))
    for index, call in enumerate(calls):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in deltas(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if "usage" in reply and (body.get("stream_options") or {}).get("include_usage"):
        yield event(head | {"choices": [], "usage": reply["usage"]})
    yield DONE


def request(instructions, messages):
    if isinstance(instructions, str):
        instructions = [{"role": "system", "content": instructions}]
    return {"messages": [*(instructions or []), *messages]}


def user(text, image=None):
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": image}}]
    return {"role": "user", "content": parts if image else text}


def results(outputs):
    return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in outputs]


def reply_messages(reply):
    return [reply["choices"][0]["message"]]


def streamed_messages(events):
    message = {"content": None}
    for delta in (choice["delta"] for chunk in events for choice in chunk["choices"]):
        for name, value in delta.items():
            if name == "tool_calls":
                _add_call_delta(message.setdefault(name, []), *value)
            elif name in ("content", "reasoning_content"):
                message[name] = (message.get(name) or "") + value or None
            else:
                message[name] = value
    return [message]


def _add_call_delta(calls, delta):
    if "id" in delta:
        calls.append({key: value for key, value in delta.items() if key != "index"})
    else:
        calls[delta["index"]]["function"]["arguments"] += delta["function"]["arguments"]

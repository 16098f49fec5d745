"""OpenAI's Responses."""

import json

from tests.support.environment import unique
from tests.support.rules import Refusal
from tests.support.sse import deltas, event
from tests.support.transcript import Entry, Part, content_parts, content_text
from tests.support.wire.chat import error as error
from tests.support.wire.chat import overflow as overflow

PATH = "/responses"
FIELD = "input"
DIRECTIVES = ("additional_tools", "configuration_update")
TOOL = {"type": "function", "name": "lookup", "parameters": {"type": "object"}}


def read(body):
    """The items of one reply (reasoning, text, calls) make one entry."""
    entries = [Entry("system", content_parts(body["instructions"]))] if body.get("instructions") else []
    for entry in map(_entry, _items(body)):
        if entries and entry.role == entries[-1].role == "assistant":
            entries[-1].parts += entry.parts
        else:
            entries.append(entry)
    return entries


def _items(body):
    items = body.get("input") or []
    return [user(items)] if isinstance(items, str) else items


def _entry(item):
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        return Entry(item["role"].replace("developer", "system"), content_parts(item["content"]))
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments", item.get("input"))
        return Entry(
            "assistant", [Part("call", arguments, item["call_id"], item["name"], bool(item.get("async")))]
        )
    if kind in ("function_call_output", "custom_tool_call_output"):
        return Entry("tool", [Part("result", content_text(item["output"]), item["call_id"])])
    if kind == "reasoning":
        return Entry("assistant", [Part("reasoning", "".join(part["text"] for part in item["summary"]))])
    return Entry("system" if kind in DIRECTIVES else "assistant", [Part("other", name=kind)])


def hides_history(body):
    """Whether the request leans on state kept by the provider, which leaves nothing to check."""
    references = any(item.get("type") == "item_reference" for item in _items(body))
    return bool(references or body.get("previous_response_id") or body.get("conversation"))


def check(body, model):
    if "include_usage" in str(body.get("stream_options")):
        raise Refusal("Unknown parameter: 'stream_options.include_usage'")
    for entry in read(body):
        if entry.parts and entry.parts[-1].kind == "reasoning":
            raise Refusal("Item of type 'reasoning' was provided without its required following item")
    ids = {item.get("id") for item in _items(body)}
    for item_id in filter(None, ids) if model.exacting else ():
        if (reasoning := item_id.partition("+")[2]) and reasoning not in ids:
            raise Refusal(f"Item '{item_id}' was provided without its required 'reasoning' item")


def render(body, say, tokens):
    output = []
    if say.reasoning is not None:
        summary = [{"type": "summary_text", "text": say.reasoning}]
        sealed = unique("sealed")
        output.append(
            {"type": "reasoning", "id": unique("rs"), "summary": summary, "encrypted_content": sealed}
        )
    bound = "".join(f"+{item['id']}" for item in output)
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        item = {"type": "message", "id": unique("msg") + bound, "role": "assistant", "status": "completed"}
        output.append(item | {"content": content} | say.extra)
    for call in say.calls:
        item = {
            "type": "function_call",
            "id": unique("fc") + bound,
            "call_id": call.id,
            "status": "completed",
        }
        output.append(item | {"name": call.name, "arguments": json.dumps(call.arguments)} | call.extra)
    usage = tokens and {
        "input_tokens": tokens.prompt,
        "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.written or 0},
        "output_tokens": tokens.completion,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens.prompt + tokens.completion,
    }
    return {
        "id": unique("resp"),
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "incomplete" if say.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage,
    } | say.body


def stream(body, reply):
    for number, (kind, fields) in enumerate(_events(reply)):
        yield event({"type": f"response.{kind}", "sequence_number": number, **fields}, named=True)


def _events(reply):
    started = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": started}
    for index, item in enumerate(reply["output"]):
        blank = {"message": {"content": []}, "function_call": {"arguments": ""}, "reasoning": {"summary": []}}
        yield "output_item.added", {"output_index": index, "item": item | blank[item["type"]]}
        for kind, fields in _item_events(item):
            yield kind, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield reply["status"], {"response": reply}


def _item_events(item):
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": d}) for d in deltas(item["arguments"]))
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
        return
    if item["type"] == "message":
        part, holder, text, at = item["content"][0], "content_part", "output_text", {"content_index": 0}
        at["logprobs"] = []
    else:
        part, holder, text = item["summary"][0], "reasoning_summary_part", "reasoning_summary_text"
        at = {"summary_index": 0}
    yield f"{holder}.added", at | {"part": part | {"text": ""}}
    yield from ((f"{text}.delta", at | {"delta": piece}) for piece in deltas(part["text"]))
    yield f"{text}.done", at | {"text": part["text"]}
    yield f"{holder}.done", at | {"part": part}


def request(instructions, messages):
    if isinstance(instructions, str):
        return {"instructions": instructions, "input": messages}
    return {"input": [*(instructions or []), *messages]}


def user(text, image=None):
    parts = [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": image}]
    return {"role": "user", "content": parts if image else text}


def results(outputs):
    return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in outputs]


def reply_messages(reply):
    return reply["output"]


def streamed_messages(events):
    return [event["item"] for event in events if event["type"] == "response.output_item.done"]

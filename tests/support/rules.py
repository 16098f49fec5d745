"""The rules by which real providers refuse a list of messages, in every API."""

import json
from itertools import dropwhile, pairwise


class Refusal(Exception):
    """The upstream answers 400 with this message."""


def check_tool_pairs(entries):
    unanswered, running = [], set()
    for entry in entries:
        if entry.role != "tool" and unanswered:
            break
        for part in entry.parts:
            if part.kind == "call":
                (running.add if part.open else unanswered.append)(part.call_id)
            elif part.kind == "result":
                if part.call_id not in (*unanswered, *running):
                    raise Refusal(f"Tool result {part.call_id} must be a response to a preceding call")
                unanswered = [each for each in unanswered if each != part.call_id]
                (running.add if part.open else running.discard)(part.call_id)
    if unanswered:
        raise Refusal(f"Tool calls must be followed by their results: {unanswered}")


def check_template(entries, late_system=False):
    roles = list(dropwhile("system".__eq__, (entry.role for entry in entries)))
    if late_system:
        roles = [role for role in roles if role != "system"]
    if "system" in roles:
        raise Refusal("System message must be at the beginning")
    if roles[:1] != ["user"] or any(a == b != "tool" for a, b in pairwise(roles)):
        raise Refusal(f"Conversation roles must alternate user/assistant/user/assistant: {roles}")


def check_breakpoints(request, are_taken):
    messages = request.body.get("messages") or request.body.get("input") or []
    for index, message in enumerate(messages if isinstance(messages, list) else []):
        if '"prompt_cache_breakpoint": {' in json.dumps(message):
            is_output = message.get("role") == "assistant" or str(message.get("type")).endswith("_call")
            if is_output or not are_taken:
                raise Refusal(f"Unknown parameter: 'input[{index}].content[0].prompt_cache_breakpoint'")

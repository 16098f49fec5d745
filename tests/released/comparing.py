"""What may differ between the release's answer and today's: added fields, and the wording of notes."""

import json
import re

NOTE = re.compile(r"\[Cutline [^\]]*\]")
# These hold what a client or a model wrote, to which nothing may be added.
EXACT = {"upstream", "message", "messages", "instructions"}


def without_wording(value):
    """Make every note that Cutline puts in a request, such as that for a cleared output, read the same."""
    return json.loads(NOTE.sub("[note]", json.dumps(value)))


def without_additions(value, released):
    """Leave out of `value` the fields that `released` does not have."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {
            name: item if name in EXACT else without_additions(item, released[name])
            for name, item in value.items()
            if name in released
        }
    if isinstance(value, list) and isinstance(released, list) and len(value) == len(released):
        return [without_additions(item, other) for item, other in zip(value, released, strict=True)]
    return value

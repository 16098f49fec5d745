"""The views that erasing, redacting and previewing a retention period return."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass
class Erasure:
    count: Annotated[int, Field(description="How many conversations were erased.")]


@dataclass
class Redaction:
    count: Annotated[int, Field(description="How many times the text was replaced.")]
    conversation_ids: Annotated[
        list[str], Field(description="The id of the conversation, followed by those of its copies.")
    ]


@dataclass
class RetentionPreview:
    count: Annotated[int, Field(description="How many conversations have been idle for longer than `days`.")]
    own_days: Annotated[
        float | None, Field(description="The period set at this level, even if a shorter one overrides it.")
    ]

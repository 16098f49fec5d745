"""The policy's fields, and the cascade that resolves them."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal

import xxhash
from pydantic import BaseModel, ConfigDict, Field

from app.errors import Invalid
from app.lazy import cached_property

Strategy = Literal["drop", "keep_opening", "summarize"]
Level = Literal["global", "workspace", "agent", "conversation"]
Source = Literal["default", "global", "workspace", "agent", "conversation"]
Layers = Mapping[Level, Mapping[str, Any]]
"""The fields set at each level, the widest level first."""

SUMMARY_PROMPT = files(__package__).joinpath("summary_prompt.md").read_text(encoding="utf-8").strip()

Count = Annotated[int, Field(ge=0, le=1_000_000_000)]
Positive = Annotated[int, Field(ge=1, le=1_000_000_000)]
Share = Annotated[float, Field(gt=0, le=1)]
Days = Annotated[float, Field(gt=0, le=1_000_000, allow_inf_nan=False)]
ModelName = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x20][^\x00-\x1f]*$")]
Prompt = Annotated[str, Field(max_length=100_000, pattern=r"\S")]
Globs = Annotated[
    list[Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$")]], Field(max_length=100)
]

SKILL_LOADERS = ("skill", "load_skill", "use_skill", "activate_skill", "read_skill", "get_skill")
STATE_TOOLS = (
    *("todowrite", "todo_write", "write_todos", "update_todos", "update_todo_list", "manage_todo_list"),
    *("update_plan", "create_plan", "exitplanmode", "exit_plan_mode"),
)
# An agent resends its context at every step, so a small context saves more than the cuts cost.
_CODING_AGENT_CUT_TOKENS = 100_000
_CODING_AGENT_DEFAULTS = {"compact_at": 0.75, "compact_to": 0.15, "keep_tool_results": 3}
# What a cut keeps is paid for again at the uncached price. The digest holds the user's words, so a cut can
# keep fewer turns.
_DIGEST_DEFAULTS = {"compact_at": 0.7, "compact_to": 0.2}

# Stored fingerprints always cover these fields, in this order.
_ALWAYS_IN_FINGERPRINT = (
    *("auto_compact", "keep_turns", "step_turns", "strategy", "opening_turns", "summary_tokens"),
    *("context_window", "compact_at", "compact_to", "keep_tool_results", "recall_tokens"),
)
_NOT_IN_FINGERPRINT = ("summary_prompt", "summarizer_model", "retention_days")


class Policy(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, ignored_types=(cached_property,))

    auto_compact: bool = Field(
        True,
        description="Whether to cut automatically. If false, only manual cuts are made, and overflow "
        "errors are relayed.",
    )
    keep_turns: Count | None = Field(
        None, description="How many recent turns to send, besides the current one. Null means no limit."
    )
    step_turns: Positive = Field(
        1, description="A cut by `keep_turns` waits until it can hide this many turns."
    )
    strategy: Strategy = Field("drop", description="What becomes of older turns.")
    opening_turns: Count = Field(1, description="How many of the first turns `keep_opening` keeps.")
    summarizer_model: ModelName | None = Field(
        None, description="The model that writes summaries. If null, `summarize` acts as `drop`."
    )
    summary_prompt: Prompt | None = Field(
        SUMMARY_PROMPT, description="The summarizer's instructions. Null means the built-in prompt."
    )
    summary_tokens: Positive = Field(1024, description="The length that a summary aims for, in tokens.")
    context_window: Positive | None = Field(
        None, description="The model's window, in tokens. If null, Cutline discovers it."
    )
    compact_at: Share = Field(
        0.8,
        description="The share of the budget above which a context is cut. The budget is the window minus"
        " `recall_tokens` and room for the reply.",
    )
    compact_to: Share = Field(0.4, description="The share of the budget that a context is cut down to.")
    compact_at_tokens: Positive | None = Field(
        None, description="A context that passes this size is cut, however large the window."
    )
    keep_tool_results: Count | None = Field(
        5,
        description="How many of the newest tool outputs a cut leaves whole. If null, outputs are cleared"
        " only when nothing else would fit.",
    )
    recall_tokens: Count = Field(
        0, description="The tokens reserved for hidden messages that match the newest user message."
    )
    digest: bool | None = Field(
        None,
        description="Whether to send the user's words from hidden turns, and an agent's closing replies "
        "and work log. Null enables it only for coding agents, unless `strategy` or "
        "`keep_turns` is set.",
    )
    digest_tokens: Positive | None = Field(
        None, description="The digest's largest size, in tokens. Null means half of the budget, up to 16,000."
    )
    keep_tools: Globs = Field(
        list(SKILL_LOADERS), description="Globs for the tools whose results are still sent after any cut."
    )
    keep_latest_tools: Globs = Field(
        list(STATE_TOOLS),
        description="Globs for the tools whose newest successful call is still sent after any cut.",
    )
    retention_days: Days | None = Field(
        None,
        description="A conversation that is idle for this many days is erased. The shortest period at any"
        " level applies.",
    )

    @property
    def effective_strategy(self) -> Strategy:
        return "drop" if self.strategy == "summarize" and not self.summarizer_model else self.strategy

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the fields that affect where a cut falls.

        A stored cut stays valid while the hash is the same. A field outside `_ALWAYS_IN_FINGERPRINT` is
        included only if it differs from its default, so that adding a field to the policy invalidates no
        stored cut.
        """
        fields = {name: getattr(self, name) for name in _ALWAYS_IN_FINGERPRINT}
        for name, field in sorted(type(self).model_fields.items()):
            if (
                name not in _ALWAYS_IN_FINGERPRINT + _NOT_IN_FINGERPRINT
                and getattr(self, name) != field.default
            ):
                fields[name] = getattr(self, name)
        listed = ", ".join(f"{name!r}: {value!r}" for name, value in fields.items())
        return xxhash.xxh3_64_hexdigest(f"({{{listed}}}, {self.effective_strategy!r})".encode())

    @property
    def opening(self) -> int:
        return self.opening_turns if self.strategy == "keep_opening" else 0


class PolicyPatch(Policy):
    """The fields to set at this level. Omitted fields are unchanged, and null is stored like any value."""

    def layer(self) -> dict[str, Any]:
        """Return the fields that are set. Raises Invalid if they contradict each other."""
        fields = self.model_dump(exclude_unset=True)
        if fields.keys() >= {"compact_at", "compact_to"} and self.compact_to >= self.compact_at:
            raise Invalid("compact_to", "must be below compact_at")
        return fields


def resolve(layers: Layers, defaults: Mapping[str, Any], coding_agent: bool) -> Policy:
    """Take each field from the narrowest level that sets it, or else from its default.

    `retention_days` is the exception: no level can lengthen the period of another.
    """
    levels = (defaults, *layers.values())
    values = {name: value for layer in levels for name, value in layer.items()}
    values["retention_days"] = min(filter(None, [it.get("retention_days") for it in levels]), default=None)
    if coding_agent:
        if values.get("digest") is None and not values.keys() & {"strategy", "keep_turns"}:
            values["digest"] = True
        if values.get("context_window") is None and "compact_at" not in values:
            values.setdefault("compact_at_tokens", _CODING_AGENT_CUT_TOKENS)
        values = _CODING_AGENT_DEFAULTS | values
    elif values.get("digest"):
        values = _DIGEST_DEFAULTS | values
    policy = Policy.model_construct(**values)
    if policy.compact_to >= policy.compact_at:
        return policy.model_copy(update={"compact_to": policy.compact_at / 2})
    return policy


def source_of(name: str, layers: Layers, retention_days: float | None = None) -> Source:
    """Return the level that a field comes from. `retention_days` is that field's resolved value."""
    levels = [level for level, layer in layers.items() if name in layer]
    if name == "retention_days":
        levels = [level for level in levels if layers[level][name] == retention_days]
    return levels[-1] if levels else "default"

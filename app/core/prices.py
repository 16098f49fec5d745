"""What a model's tokens cost."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from app.core.tokens import ReportedUsage

Dollars = Annotated[float, Field(ge=0, le=1_000_000, strict=True)]


class Rates(NamedTuple):
    """Dollars for a million tokens of each kind."""

    input: float
    cached: float
    cache_write: float
    cache_write_hour: float
    output: float


class Tariff(NamedTuple):
    """All the prices that a model has at one point in time."""

    tiers: Sequence[tuple[int, Rates]]
    """Pairs of a prompt size and the rates for all the tokens of a call whose prompt is larger.

    The sizes start at 0 and increase.
    """
    per_call: float = 0
    surcharges: Mapping[str, float] = MappingProxyType({})
    """The extra dollars for each special unit, such as an audio token or a web search, by its name."""
    is_configured: bool = False
    """Whether it comes from `CUTLINE_PRICES`, in which case it overrides a cost that a reply states."""

    def usd(self, usage: ReportedUsage) -> float:
        """Return the cost of a call in dollars, with all its tokens priced as plain text."""
        prompt, rates = usage.prompt or 0, self.tiers[0][1]
        for size, higher in self.tiers:
            if prompt > size:
                rates = higher
        # Figures that contradict each other must not make a part negative.
        cached = min(usage.cached or 0, prompt)
        written = min(usage.cache_write or 0, prompt - cached)
        for_an_hour = min(usage.cache_write_hour or 0, written)
        millionths = (
            (prompt - cached - written) * rates.input
            + cached * rates.cached
            + (written - for_an_hour) * rates.cache_write
            + for_an_hour * rates.cache_write_hour
            + (usage.completion or 0) * rates.output
        )
        return millionths / 1e6 + self.per_call


class Price(BaseModel):
    """Dollars for a million tokens, as an entry of `CUTLINE_PRICES` states them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_hour: Dollars | None = None

    def rates(self) -> Rates:
        """Return all five rates. A missing cache rate is `input`, or `cache_write` for the hourly one."""
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        for_an_hour = written if self.cache_write_hour is None else self.cache_write_hour
        return Rates(self.input, cached, written, for_an_hour, self.output)

"""What a model's tokens cost."""

from collections.abc import Sequence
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
    """All that a model charges at one time."""

    tiers: Sequence[tuple[int, Rates]]
    """Rates for every token of a call whose prompt is above a size. The first size is 0, and they rise."""
    per_call: float = 0

    def usd(self, usage: ReportedUsage) -> float | None:
        """Price a call. None if the upstream did not say how large it was."""
        if usage.prompt is None or usage.completion is None:
            return None
        rates = self.tiers[0][1]
        for size, higher in self.tiers:
            if usage.prompt > size:
                rates = higher
        # Figures that contradict each other must not make a part negative.
        cached = min(usage.cached or 0, usage.prompt)
        written = min(usage.cache_write or 0, usage.prompt - cached)
        for_an_hour = min(usage.cache_write_hour or 0, written)
        millionths = (
            (usage.prompt - cached - written) * rates.input
            + cached * rates.cached
            + (written - for_an_hour) * rates.cache_write
            + for_an_hour * rates.cache_write_hour
            + usage.completion * rates.output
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
        """Return a rate for each kind. One that is not stated is that of the wider kind."""
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        for_an_hour = written if self.cache_write_hour is None else self.cache_write_hour
        return Rates(self.input, cached, written, for_an_hour, self.output)

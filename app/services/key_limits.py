"""Refusing a call that its key's list of models or monthly budget does not allow."""

from app.dialects.bills import Bill
from app.errors import BudgetExceeded, Forbidden
from app.services.access import Caller
from app.services.money.charges import Prices, tariff_for
from app.services.money.spending import Spending
from app.store import keys
from app.store.db.database import Connection
from app.upstream.client import Upstreams


class KeyLimits:
    def __init__(self, prices: Prices, upstreams: Upstreams, spending: Spending) -> None:
        self._prices = prices
        self._upstreams = upstreams
        self._spending = spending

    def check(self, caller: Caller, model: str, *, is_free: bool = False) -> None:
        """Raise unless the caller may call a model now. A free call needs no price."""
        require_model(caller, model)
        if caller.monthly_usd is None or not caller.key_id:
            return
        if (spent := self._spending.this_month(caller.key_id)) >= caller.monthly_usd:
            raise BudgetExceeded(
                f"This key has spent ${spent:,.4f} of its monthly budget of ${caller.monthly_usd:,.4f}. "
                "It works again on the first of next month, UTC."
            )
        upstream = self._upstreams.serving(model).url
        if not (is_free or (model and tariff_for(self._prices, Bill("other", upstream, model)))):
            raise Forbidden(
                f"This key has a budget, and no price is known for {_named(model)}. See CUTLINE_PRICES.",
                param="model",
                code="model_unpriced",
            )

    def holder(self, connection: Connection, key_id: str | None) -> Caller:
        """Return the caller for a key, with its current limits, for work that continues after a request."""
        if not (key := key_id and keys.by_id(connection, key_id)):
            return Caller()
        self._spending.note(key.id, key.spent_month, key.spent_usd)
        return Caller.of(key)


def require_model(caller: Caller, model: str) -> None:
    if not caller.may_use(model):
        problem = f"This key may not use {_named(model)}. Its models are: {', '.join(caller.models or ())}."
        raise Forbidden(problem, param="model", code="model_not_allowed")


def _named(model: str) -> str:
    return f"the model {model[:200]}" if model else "a request that names no model"

"""What a model's tokens cost."""

from pydantic import BaseModel


class Price(BaseModel):
    """Dollars for a million tokens."""

    input: float
    output: float

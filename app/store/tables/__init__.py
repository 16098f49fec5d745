"""The schema. A change here needs a migration."""

from app.store.tables import history, money, outages, scopes, upstream
from app.store.tables.columns import metadata

__all__ = ["history", "metadata", "money", "outages", "scopes", "upstream"]

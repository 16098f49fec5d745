"""Cost, reports and simulation."""

from app.api.routing import rest_router

router = rest_router("money")

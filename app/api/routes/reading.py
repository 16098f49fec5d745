"""Text as people read it."""

from app.api.routing import rest_router

router = rest_router("reading")

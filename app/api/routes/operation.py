"""The routes for health checks and metrics."""

from fastapi import Depends, Response
from prometheus_client import CONTENT_TYPE_LATEST

from app import metrics
from app.api.parameters import Service, admin_only
from app.api.routing import rest_router
from app.views import common as views

router = rest_router("operation")


@router.get("/healthz", openapi_extra={"security": []})
async def check_health(runtime: Service) -> views.Health:
    """Check that the process is running and needs no restart. A database outage does not fail this check."""
    runtime.transactions.health.require_live_writer()
    return views.Health("ok")


@router.get("/readyz", openapi_extra={"security": []})
async def check_readiness(runtime: Service) -> views.Health:
    """Check that the database answers, and is not known to refuse writes."""
    await runtime.check_database()
    return views.Health("ok")


@router.get("/metrics", include_in_schema=False, dependencies=[Depends(admin_only)])
async def get_metrics() -> Response:
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

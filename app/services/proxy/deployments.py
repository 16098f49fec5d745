"""Requests from the `AzureOpenAI` client, whose path names a deployment."""

import dataclasses

from app import jsontext, workload
from app.core.history.message import Api
from app.dialects.base import member
from app.dialects.requests import read_fields
from app.errors import NotFound
from app.services.proxy.client import ClientRequest
from app.upstream.client import Upstream, UpstreamResponse


@dataclasses.dataclass(slots=True, kw_only=True)
class _DeploymentRequest(ClientRequest):
    deployment: str

    async def pass_on(
        self, upstream: Upstream, method: str, path: str, api: Api | None, body: bytes
    ) -> UpstreamResponse:
        return await ClientRequest.pass_on(
            self, upstream, method, upstream.path_for(path, self.deployment), api, body
        )


async def in_deployment(client: ClientRequest, deployment: str) -> ClientRequest:
    """Aim a request at a deployment, if its upstream has those. The name also stands for a missing model."""
    if not deployment.strip("."):
        raise NotFound("The path holds a relative step.")

    def with_model() -> bytes:
        fields = read_fields(client.body)
        if member(fields, "model"):
            return client.body
        return jsontext.join_object({**fields, "model": jsontext.dumps(deployment)})

    values = {field.name: getattr(client, field.name) for field in dataclasses.fields(client)}
    values["body"] = await workload.run(with_model)
    return _DeploymentRequest(**values, deployment=deployment)

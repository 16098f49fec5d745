"""The request body for trying a change to a policy without saving it."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, Strict, ValidationError, ValidatorFunctionWrapHandler, field_validator

from app.api.bodies import Body, Name
from app.api.errors import invalid
from app.core.policy import Level, Policy, PolicyPatch
from app.services.access import Caller
from app.services.policies import Trial

PolicyField = StrEnum("PolicyField", list(Policy.model_fields))  # type: ignore[misc]


class SimulationRequest(Body):
    policy: PolicyPatch | None = Field(None, description="Fields to set at the level.")
    reset: list[Annotated[PolicyField, Strict(False)]] = Field(
        [], description="Fields that the level is to inherit again."
    )
    level: Level = Field("conversation", description="Where the change is made; `conversation` unless given.")
    agent: Name | None = Field(None, description="At the agent's level, whose. Null: the conversation's own.")

    @field_validator("policy", mode="wrap")
    @classmethod
    def _refuse_as_patch_does(cls, given: object, check: ValidatorFunctionWrapHandler) -> object:
        """Report an invalid field as the policy's PATCH route does, without `policy.` before its name."""
        try:
            return check(given)
        except ValidationError as error:
            raise invalid(error.errors()) if isinstance(given, dict) else error from None

    def trial(self, caller: Caller) -> Trial:
        """Return the change as a `Trial`.

        A trial reveals the values at its level, so this first checks that the caller may read them.
        """
        if self.level == "global":
            caller.require_admin()
        if self.agent:
            caller.require_agent(self.agent)
        return Trial(self.level, self.agent, self.policy.layer() if self.policy else {}, self.reset)

"""Define the editable form of a plan, whose last step may be incomplete."""

from typing import Annotated, Literal, Self

from pydantic import Field

from foldline.core.config import Settings, parse_settings
from foldline.core.errors import InputError
from foldline.planning.plan import MAX_STEPS, Plan, PlanPoint, PlanStep


class DraftStep(Settings):
    """A draft step holds the `targets` that have been clicked so far, for a step with `hand_count` grippers."""

    hand_count: Literal[1, 2]
    # In the order of the clicks: pick, place, then the second gripper's pick and place.
    targets: Annotated[list[PlanPoint], Field(min_length=1, max_length=4)]
    across: bool = False

    @classmethod
    def from_step(cls, step: PlanStep) -> Self:
        """Return the editable form of `step`."""
        targets = [target for pair in zip(step.picks, step.places, strict=True) for target in pair]
        return cls.model_validate({"hand_count": len(step.picks), "targets": targets, "across": step.across})

    @property
    def is_complete(self) -> bool:
        """Return whether every gripper has both a pick and a place target."""
        return len(self.targets) == 2 * self.hand_count

    def to_step(self, step_number: int) -> PlanStep:
        """Return this draft as a plan step, or raise an InputError that names `step_number` if it is invalid."""
        if not self.is_complete:
            raise InputError(f"Step {step_number} is incomplete. Click its remaining points, or remove it.")
        step = PlanStep(picks=self.targets[::2], places=self.targets[1::2])
        if self.across and step.is_lengthwise:
            raise InputError(
                f"Step {step_number} would run along the garment, so it cannot go straight across. Nothing was changed."
            )
        return step.model_copy(update={"across": self.across})


class DraftPlan(Settings):
    """A draft plan is the editable form of a plan, whose `steps` need not be complete."""

    garment: str
    smooth: bool
    steps: list[DraftStep]

    @classmethod
    def from_plan(cls, plan: Plan) -> Self:
        """Return the editable form of `plan`."""
        return cls(garment=plan.garment, smooth=plan.smooth, steps=[DraftStep.from_step(step) for step in plan.steps])

    def to_plan(self) -> Plan:
        """Return the plan, or raise InputError if the draft is empty, too long or incomplete."""
        if not self.steps and not self.smooth:
            raise InputError("The plan has no steps. Click a pick and a place on the garment first.")
        if len(self.steps) > MAX_STEPS:
            raise InputError(f"The plan has {len(self.steps)} steps, and the limit is {MAX_STEPS}. Remove some.")
        steps = [step.to_step(step_number) for step_number, step in enumerate(self.steps, 1)]
        return parse_settings(Plan, {"garment": self.garment, "smooth": self.smooth, "steps": steps}, "The plan")

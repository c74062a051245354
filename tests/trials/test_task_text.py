"""Test the task texts of exported episodes."""

import pytest

from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, Plan, read_plan
from foldline.trials.plan_task import PlanTask
from foldline.trials.task_text import describe_task


@pytest.mark.parametrize(
    ("record", "expected_text"),
    [
        ({"task": "hang"}, "Hang the garment on the peg."),
        ({"instructions": ["fold the sleeves in", "fold it in half"]}, "fold the sleeves in, then fold it in half"),
        (PlanTask(Plan(garment="square", smooth=True, steps=[])).get_record_fields(), "Smooth the square."),
        (
            PlanTask(read_plan(SHIPPED_PLAN_DIRECTORY / "single-fold.json")).get_record_fields(),
            "Fold the square by the demonstrated 1-step plan.",
        ),
    ],
)
def test_describe_task_uses_instructions_plan_or_task(record, expected_text):
    assert describe_task(record) == expected_text

"""Describe a trial's task in one sentence, for policies that are conditioned on language."""

from foldline.trials.record import TrialRecord

# A policy is not told the garment's type.
IN_AIR_TASK_TEXTS = {"fold": "Fold the garment in half.", "hang": "Hang the garment on the peg."}


def describe_task(record: TrialRecord) -> str:
    """Return the task of the trial `record`: its instructions, a summary of its plan, or the text of its task."""
    if "instructions" in record:
        return ", then ".join(record["instructions"])
    if "plan" in record:
        plan = record["plan"]
        if not plan["steps"]:
            return f"Smooth the {plan['garment']}."
        return f"Fold the {plan['garment']} by the demonstrated {len(plan['steps'])}-step plan."
    return IN_AIR_TASK_TEXTS.get(record["task"]) or str(record["task"])

// Descriptions of a trial's outcome.

const FAILURE_EXPLANATIONS = {
  physics: "the grasps were on target, but the fabric did not end near enough to its goal",
  correspondence: "a pick or place was off by more than 10% of the garment's width",
};

export function describeOutcome({ success, failure }) {
  if (success) return "success";
  if (success === null) return failure ? `not judged (${failure})` : "not judged";
  return failure ? `failure (${failure})` : "failure";
}

export const getOutcomeClass = ({ success }) => ({ true: "success", false: "failure" })[success] ?? "";

export function explainFailure({ success, failure }) {
  return success === false && Object.hasOwn(FAILURE_EXPLANATIONS, failure) ? `Cause: ${FAILURE_EXPLANATIONS[failure]}.` : null;
}

export function describeMeasurement({ name, value, limit, unit, passed, is_minimum: isMinimum }) {
  // A value just beyond its limit must not be displayed as equal to it.
  const digitCount = value.toFixed(1) === limit.toFixed(1) ? 3 : 1;
  const [passedText, failedText] = isMinimum ? ["meeting the minimum", "below the minimum"] : ["within the limit", "over the limit"];
  return `${name} ${value.toFixed(digitCount)}${unit}, ${passed ? passedText : failedText} of ${limit.toFixed(digitCount)}${unit}`;
}

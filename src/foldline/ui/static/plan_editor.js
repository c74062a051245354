// The "Make a plan" mode: the plan's markers, its step list and its controls.
import { createElement, createRemoveButton, getElement } from "./dom.js";
import {
  addTarget, getIncompleteStep, getPhotoProblem, hasUnsavedChanges, isComplete, moveTarget, plan, planHistory,
  removeStep, setAcross, setHandCount, setSmooth,
} from "./plan_state.js";

const TARGET_NAMES = {
  1: ["pick", "place"],
  2: ["first hand's pick", "first hand's place", "second hand's pick", "second hand's place"],
};

/** Return the plan editor's interface for photo_tab.js. `runAction` queues a task and redraws the tab after it. */
export function createPlanEditor(runAction) {
  getElement("two-hands").checked = plan.handCount === 2;
  getElement("two-hands").onchange = ({ target: { checked } }) => runAction(() => setHandCount(checked ? 2 : 1));
  getElement("smooth").onchange = ({ target: { checked } }) => runAction(() => setSmooth(checked));
  return {
    history: planHistory,
    getProblem: getPhotoProblem,
    getPrompt,
    getOverlay,
    render: () => renderPanel(runAction),
    handleClick: addTarget,
    handleDrag: (marker, pixel) => moveTarget(marker.stepIndex, marker.targetIndex, pixel),
  };
}

function getPrompt() {
  const step = getIncompleteStep();
  const stepCount = plan.draft.steps.length;
  if (step) return `Step ${stepCount}: click the ${TARGET_NAMES[step.hand_count][step.targets.length]}.`;
  const prompt = `Step ${stepCount + 1}: click the ${TARGET_NAMES[plan.handCount][0]}`;
  return stepCount ? `${prompt}, or drag a pick (red) or place (blue) to correct it.` : `${prompt}, where the robot grasps the fabric.`;
}

function splitIntoPairs(items) {
  return [items.slice(0, 2), items.slice(2)].filter((pair) => pair.length > 0);
}

function getOverlay() {
  const stepPixels = plan.pixels ?? [];
  const markers = stepPixels.flatMap((pixels, stepIndex) =>
    pixels.map((pixel, targetIndex) => ({
      pixel, stepIndex, targetIndex, text: String(stepIndex + 1), className: TARGET_NAMES[1][targetIndex % 2],
    })),
  );
  return { markers, arrows: stepPixels.flatMap(splitIntoPairs).filter((pair) => pair.length === 2) };
}

function createStepItem(step, index, runAction) {
  const names = Array.from({ length: 2 * step.hand_count }, (_, targetIndex) => {
    const target = step.targets[targetIndex];
    return target ? target.region || "point" : "…";
  });
  const acrossBox = createElement("input", {
    type: "checkbox",
    checked: step.across,
    disabled: !isComplete(step),
    onchange: ({ target: { checked } }) => runAction(() => setAcross(index, checked)),
  });
  return createElement("li", {},
    createElement("span", { className: "number" }, index + 1),
    createElement("div", { className: "grow moves" }, ...splitIntoPairs(names).map((pair) => createElement("div", {}, pair.join(" → ")))),
    createElement("label", { title: "Keep each place level with its pick" }, acrossBox, " straight across"),
    createRemoveButton(`Remove step ${index + 1}`, () => runAction(() => removeStep(index))),
  );
}

function renderPanel(runAction) {
  getElement("steps").replaceChildren(...plan.draft.steps.map((step, index) => createStepItem(step, index, runAction)));
  getElement("smooth").checked = plan.draft.smooth;
  const badge = getElement("plan-state");
  badge.classList.toggle("unsaved", hasUnsavedChanges());
  badge.textContent = hasUnsavedChanges() ? "Unsaved changes" : (plan.source?.path ?? "");
}

// The list of saved plans, and the actions that open, save and delete them.
import { loadFile, sendFile, sendGet, sendPost, sendWithConfirmation } from "./api.js";
import { connectFileInput, createElement, createLinkButton, createRemoveButton, formatCount, getElement } from "./dom.js";
import { askConfirmation, showStatus } from "./messages.js";
import { EMPTY_DRAFT, hasUnsavedChanges, plan, replacePlan, setSource } from "./plan_state.js";

const DEFAULT_NAME = "my-fold";
const nameInput = getElement("plan-name");
let planFiles = [];

export function connectPlanFiles(runAction) {
  nameInput.value = plan.source?.name ?? DEFAULT_NAME;
  getElement("save-form").onsubmit = (event) => {
    event.preventDefault();
    runAction(savePlan);
  };
  getElement("new-plan").onclick = () => runAction(() => openPlan({ draft: EMPTY_DRAFT, source: null }, getUnusedName()));
  connectFileInput("choose-plan", "plan-file", (file) => runAction(() => importPlan(file)));
}

export async function refreshPlanFiles() {
  planFiles = await sendGet("list_plans");
}

export async function importPlan(file) {
  await openPlan(await sendFile("import_plan", await loadFile(file)), file.name.replace(/\.json$/i, ""));
}

function getUnusedName() {
  let name = DEFAULT_NAME;
  for (let suffix = 2; planFiles.some((file) => file.name === name); suffix += 1) name = `${DEFAULT_NAME}-${suffix}`;
  return name;
}

async function openPlan({ draft, source }, name) {
  if (hasUnsavedChanges() && !(await askConfirmation("The current plan has unsaved changes. Discard them?", "Discard"))) return;
  await replacePlan(draft, source);
  nameInput.value = name;
}

async function savePlan() {
  const request = { name: nameInput.value, draft: plan.draft, source: plan.source };
  const source = await sendWithConfirmation((confirmed) => sendPost("save_plan", { ...request, confirmed }), "Replace");
  if (!source) return;
  setSource(source);
  nameInput.value = source.name;
  showStatus(`Saved ${source.path}.`);
  await refreshPlanFiles();
}

async function deletePlan({ path }) {
  if (!(await askConfirmation(`Delete ${path}? This cannot be undone.`, "Delete"))) return;
  await sendPost("delete_plan", { path });
  if (plan.source?.path === path) setSource(null);
  showStatus(`Deleted ${path}.`);
  await refreshPlanFiles();
}

function describePlanFile(file) {
  if (file.error) return "cannot be read";
  const origin = file.path.startsWith("data/") ? ", taught by video" : "";
  return `${file.garment}, ${formatCount(file.step_count, "step")}${origin}`;
}

export function renderPlanFiles(runAction) {
  const items = planFiles.map((file) => {
    const openFile = async () => openPlan(await sendGet("get_plan", { path: file.path }), file.name);
    return createElement("li", { ariaCurrent: String(file.path === plan.source?.path) },
      createLinkButton(file.name, describePlanFile(file), () => runAction(openFile)),
      createRemoveButton(`Delete ${file.name}`, () => runAction(() => deletePlan(file))),
    );
  });
  getElement("plans").replaceChildren(...items);
}

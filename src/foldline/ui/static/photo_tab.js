// The Photo tab: opens files, and routes pointer and keyboard input to the editor of the current mode.
import { connectFileInput, getElement } from "./dom.js";
import { createLabelEditor } from "./label_editor.js";
import { clearLabels, refreshLabels } from "./label_state.js";
import { drawMatch } from "./match_view.js";
import { clearStatus, showProgress } from "./messages.js";
import { loadPhoto, photo, restorePhoto } from "./photo_state.js";
import { connectPointer, drawOverlay, showPhoto } from "./photo_view.js";
import { createPlanEditor } from "./plan_editor.js";
import { connectPlanFiles, importPlan, refreshPlanFiles, renderPlanFiles } from "./plan_files.js";
import { relocatePlan } from "./plan_state.js";
import { enqueueTask } from "./task_queue.js";

const editors = { plan: createPlanEditor(runAction), labels: createLabelEditor(runAction, openPhoto) };
let mode = "plan";

/** Queue `task`, and redraw the tab from the stored state whether or not it succeeds. */
function runAction(task) {
  return enqueueTask(async () => {
    try {
      await task();
    } finally {
      renderTab();
    }
  });
}

function renderTab() {
  const editor = editors[mode];
  for (const button of getElement("modes").children) {
    button.ariaPressed = String(button.dataset.mode === mode);
    getElement(`${button.dataset.mode}-panel`).hidden = button.dataset.mode !== mode;
  }
  const problem = editor.getProblem();
  Object.assign(getElement("prompt"), { textContent: problem ?? editor.getPrompt(), className: photo && problem ? "notice" : "" });
  getElement("undo").disabled = !editor.history.canUndo;
  getElement("redo").disabled = !editor.history.canRedo;
  editor.render();
  renderPlanFiles(runAction);
  drawOverlay(editor.getOverlay());
}

async function showOpenPhoto() {
  showPhoto(photo);
  drawMatch(photo, null);
  getElement("photo-name").textContent = photo.name;
  clearLabels();
  const relocation = relocatePlan();
  renderTab();
  await Promise.all([relocation, refreshLabels()]);
}

async function openPhoto(file) {
  showProgress(`Analysing ${file.name}…`);
  await loadPhoto(file);
  clearStatus();
  await showOpenPhoto();
}

function setMode(newMode) {
  mode = newMode;
  renderTab();
}

/** Open the dropped `file` as a plan if it is JSON, and otherwise as a photo. */
export function openDroppedFile(file) {
  if (!file.name.toLowerCase().endsWith(".json")) return runAction(() => openPhoto(file));
  setMode("plan");
  return runAction(() => importPlan(file));
}

export const refreshPhotoTab = () => runAction(() => Promise.all([refreshPlanFiles(), refreshLabels()]));

function handleKey(event) {
  const isTyping = event.target.matches("input:not([type=checkbox])");
  if (isTyping || getElement("photo").hidden || getElement("confirmation").open) return;
  const { history, deleteSelection } = editors[mode];
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z") {
    event.preventDefault();
    runAction(() => (event.shiftKey ? history.redo() : history.undo()));
  } else if (["Delete", "Backspace"].includes(event.key) && deleteSelection) {
    runAction(deleteSelection);
  }
}

export function connectPhotoTab() {
  connectPlanFiles(runAction);
  connectFileInput("choose-photo", "photo-file", (file) => runAction(() => openPhoto(file)));
  // Each handler binds its editor at once, since the mode may change before the task runs.
  connectPointer({
    onHover: (pixel) => drawMatch(photo, pixel),
    onClick: (pixel, marker) => runAction(editors[mode].handleClick.bind(null, pixel, marker, editors[mode].getClickOptions?.())),
    onDrag: (marker, pixel) => runAction(editors[mode].handleDrag.bind(null, marker, pixel)),
  });
  for (const action of ["undo", "redo"]) {
    getElement(action).onclick = () => {
      const { history } = editors[mode];
      runAction(() => history[action]());
    };
  }
  for (const button of getElement("modes").children) button.onclick = () => setMode(button.dataset.mode);
  addEventListener("keydown", handleKey);
  renderTab();
  runAction(async () => {
    await restorePhoto();
    if (photo) await showOpenPhoto();
  });
}

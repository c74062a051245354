// The entry point: tabs, dropped files and window-wide handlers.
import { getElement } from "./dom.js";
import { connectGraspsTab, refreshGraspsTab } from "./grasps_tab.js";
import { showError } from "./messages.js";
import { connectPhotoTab, openDroppedFile, refreshPhotoTab } from "./photo_tab.js";
import { hasUnsavedChanges } from "./plan_state.js";
import { refreshSessionsTab } from "./sessions_tab.js";
import { connectSimulation } from "./simulation.js";
import { hasPendingTasks } from "./task_queue.js";

const REFRESH_FUNCTIONS = { photo: refreshPhotoTab, grasps: refreshGraspsTab, sessions: refreshSessionsTab };
const tabButtons = document.querySelectorAll("nav button");

function showTab(name, ...refreshArguments) {
  for (const button of tabButtons) {
    button.ariaPressed = String(button.dataset.tab === name);
    getElement(button.dataset.tab).hidden = button.dataset.tab !== name;
  }
  history.replaceState(null, "", `#${name}`);
  REFRESH_FUNCTIONS[name](...refreshArguments);
}

addEventListener("unhandledrejection", (event) => showError(event.reason));
addEventListener("beforeunload", (event) => {
  if (hasUnsavedChanges() || hasPendingTasks()) event.preventDefault();
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  if (!file) return;
  showTab("photo");
  openDroppedFile(file);
});
for (const button of tabButtons) button.onclick = () => showTab(button.dataset.tab);

connectPhotoTab();
connectGraspsTab();
connectSimulation((path) => showTab("sessions", path));
const initialTab = location.hash.slice(1);
showTab(Object.hasOwn(REFRESH_FUNCTIONS, initialTab) ? initialTab : "photo");

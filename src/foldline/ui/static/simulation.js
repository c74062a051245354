// Starts the background simulation, and shows its progress and result in the header of every tab.
import { sendGet, sendPost } from "./api.js";
import { getElement } from "./dom.js";
import { getErrorMessage } from "./messages.js";
import { plan } from "./plan_state.js";
import { enqueueTask } from "./task_queue.js";
import { describeMeasurement, getOutcomeClass } from "./trial_text.js";

const POLL_INTERVAL_MS = 700;
const INTERRUPTED = { state: "failed", error: "The server stopped before the simulation finished. Start it again." };
const startButton = getElement("start-simulation");
const cancelButton = getElement("cancel-simulation");
let status = null;
let isStarting = false;

function setText(textContent, className = "") {
  Object.assign(getElement("simulation-text"), { textContent, className });
}

async function describeResult(path) {
  const trial = await sendGet("get_trial", { path });
  const sentences = [trial.success ? "Simulation succeeded" : "Simulation failed", ...trial.measurements.map(describeMeasurement)];
  return [`${sentences.join(". ")}.`, getOutcomeClass(trial)];
}

async function setStatus(newStatus) {
  const isUnchanged = JSON.stringify(newStatus) === JSON.stringify(status);
  if (isUnchanged) return;
  const result = newStatus.state === "finished" ? await describeResult(newStatus.trial) : null;
  status = newStatus;
  const isRunning = status.state === "running";
  getElement("simulation").hidden = false;
  getElement("show-result").hidden = !result;
  cancelButton.hidden = !isRunning;
  startButton.disabled = isRunning || isStarting;
  const progress = getElement("simulation-progress");
  progress.hidden = !isRunning;
  if (isRunning) {
    Object.assign(progress, { max: status.stage_count, value: status.stage_index + 0.5 });
    setText(`${status.stage}… ${Math.floor(status.elapsed_s)} s`);
  } else if (result) {
    setText(...result);
  } else {
    setText(status.error ?? "Simulation cancelled.", status.error ? "failure" : "");
  }
}

/** Poll for as long as the page is open, since another page may start or cancel a simulation. */
async function pollStatus() {
  const previous = status;
  try {
    const latest = await sendGet("get_simulation");
    // If a start or a cancellation was answered meanwhile, `latest` is older than that answer.
    if (status === previous && latest) await setStatus(latest);
    else if (status === previous && status?.state === "running") await setStatus(INTERRUPTED);
  } catch (error) {
    if (status?.state === "running") await setStatus(error.type ? { state: "failed", error: getErrorMessage(error) } : INTERRUPTED);
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

function startSimulation() {
  const seed = getElement("seed").value;
  isStarting = true;
  startButton.disabled = true;
  enqueueTask(async () => {
    try {
      await setStatus(await sendPost("start_simulation", { draft: plan.draft, seed }));
    } finally {
      isStarting = false;
      startButton.disabled = status?.state === "running";
    }
  });
}

async function cancelSimulation() {
  cancelButton.disabled = true;
  try {
    await setStatus((await sendPost("cancel_simulation")) ?? INTERRUPTED);
  } finally {
    cancelButton.disabled = false;
  }
}

/** Connect the simulation controls. `showTrial` is called with the trial's path when the user requests the result. */
export function connectSimulation(showTrial) {
  startButton.onclick = startSimulation;
  cancelButton.onclick = cancelSimulation;
  getElement("show-result").onclick = () => showTrial(status.trial);
  pollStatus();
}

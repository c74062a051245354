// Runs the user's actions one at a time and in order, so that responses cannot overtake each other.
import { clearStatus, showError } from "./messages.js";

let lastTask = Promise.resolve();
let pendingCount = 0;

/** Run `task` after all earlier tasks, and show its error if it fails. The returned promise never rejects. */
export function enqueueTask(task) {
  // An error stays visible while the actions that were queued before it appeared are running.
  if (pendingCount === 0) clearStatus();
  changePendingCount(1);
  lastTask = lastTask.then(task).catch(showError).finally(() => changePendingCount(-1));
  return lastTask;
}

export const hasPendingTasks = () => pendingCount > 0;

function changePendingCount(change) {
  pendingCount += change;
  document.body.ariaBusy = String(hasPendingTasks());
}

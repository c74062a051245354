// The status line and the confirmation dialog.
import { getElement } from "./dom.js";

const STATUS_DURATION_MS = 8000;
let statusTimer;

/** An error whose message was written for users. `type` is the server's exception class, if it came from there. */
export class UserError extends Error {
  constructor(message, type = null) {
    super(message);
    this.type = type;
  }
}

function setStatus(textContent, className) {
  clearTimeout(statusTimer);
  Object.assign(getElement("status"), { textContent, className });
}

export function showStatus(text) {
  setStatus(text, "");
  statusTimer = setTimeout(clearStatus, STATUS_DURATION_MS);
}

export const showProgress = (text) => setStatus(text, "");
export const clearStatus = () => setStatus("", "");

export function getErrorMessage(error) {
  if (error instanceof UserError) return error.message;
  console.error(error);
  return "The page could not do that. Reload it; an unsaved plan is kept.";
}

/** Show the message of `error` in the status line until another message replaces it. */
export const showError = (error) => setStatus(getErrorMessage(error), "error");

/** Show `question` in a modal dialog, and return a promise of whether the user pressed the button `actionText`. */
export function askConfirmation(question, actionText) {
  const dialog = getElement("confirmation");
  getElement("confirmation-text").textContent = question;
  getElement("confirmation-button").textContent = actionText;
  dialog.returnValue = "cancel";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "confirm");
  });
}

// Requests to the server's handlers. Every failure becomes a UserError.
import { askConfirmation, UserError } from "./messages.js";

// server.py has the same limit.
const MAX_UPLOAD_BYTES = 100_000_000;
const OFFLINE_MESSAGE = "The server is not answering, so that was not done. Start 'foldline ui' again and retry. Your plan is kept.";

export const getApiUrl = (handler, query = {}) => `api/${handler}?${new URLSearchParams(query)}`;

async function sendRequest(url, options) {
  let response;
  let body;
  try {
    response = await fetch(url, options);
    body = await (response.headers.get("content-type") === "application/json" ? response.json() : response.blob());
  } catch {
    throw new UserError(OFFLINE_MESSAGE);
  }
  if (!response.ok) throw new UserError(body.message ?? "The server rejected the request. Reload the page.", body.type);
  return body;
}

export const sendGet = (handler, query) => sendRequest(getApiUrl(handler, query));
export const sendPost = (handler, body = {}) => sendRequest(getApiUrl(handler), { method: "POST", body: JSON.stringify(body) });
export const sendFile = (handler, file) => sendRequest(getApiUrl(handler, { name: file.name }), { method: "POST", body: file });

/** Return an in-memory copy of `file`, which stays readable if the original is moved or changed. */
export async function loadFile(file) {
  if (file.size > MAX_UPLOAD_BYTES) {
    throw new UserError(`${file.name} is larger than ${MAX_UPLOAD_BYTES / 1e6} MB. Choose a smaller file.`);
  }
  try {
    return new File([await file.arrayBuffer()], file.name);
  } catch {
    throw new UserError(`${file.name} cannot be read. Choose a single photo or plan file.`);
  }
}

/**
 * Return the result of `send(false)`. If the server requires confirmation, show a dialog with the button `actionText`,
 * and return the result of `send(true)`, or null if the user cancels.
 */
export async function sendWithConfirmation(send, actionText) {
  try {
    return await send(false);
  } catch (error) {
    if (error.type !== "ConfirmationRequiredError") throw error;
    return (await askConfirmation(error.message, actionText)) ? send(true) : null;
  }
}

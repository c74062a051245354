// The open photo's point labels, always as the server last read them from clicked.csv.
import { sendGet, sendPost, sendWithConfirmation } from "./api.js";
import { getErrorMessage, showStatus } from "./messages.js";
import { photo, sendForPhoto } from "./photo_state.js";
import { getDistance } from "./photo_view.js";
import { UndoHistory } from "./undo_history.js";

// Labels nearer to each other than this fraction of the photo's size are on the same point.
const SAME_POINT_FRACTION = 0.015;

export const labelHistory = new UndoHistory();
export const labelState = { image: null, labels: [], labelledPhotos: [], error: null };

/** Reload the labels from the server. On failure, store the message in `labelState.error` instead of throwing. */
export async function refreshLabels() {
  try {
    labelState.labelledPhotos = await sendGet("list_labelled_photos");
    if (photo) Object.assign(labelState, await sendForPhoto(sendGet, "get_labels"));
    labelState.error = null;
  } catch (error) {
    labelState.error = getErrorMessage(error);
  }
}

export function clearLabels() {
  Object.assign(labelState, { image: null, labels: [] });
  labelHistory.clear();
}

async function sendChanges(changes, confirmed) {
  try {
    return Object.assign(labelState, await sendForPhoto(sendPost, "change_labels", { changes, confirmed }));
  } finally {
    await refreshLabels();
  }
}

async function applyChanges(changes, message) {
  if (!(await sendWithConfirmation((confirmed) => sendChanges(changes, confirmed), "Label it"))) return;
  const reversed = changes.map(({ before, after }) => ({ before: after, after: before }));
  labelHistory.recordEdit({ undo: () => sendChanges(reversed, true), redo: () => sendChanges(changes, true) });
  showStatus(message);
}

export function addLabel(pixel, region, garment) {
  const after = { image: labelState.image ?? "", pixel: pixel.map(Math.round), region, garment };
  return applyChanges([{ before: null, after }], `Saved a ${region} label.`);
}

export function moveLabel(label, pixel) {
  return applyChanges([{ before: label, after: { ...label, pixel: pixel.map(Math.round) } }], "Moved the label.");
}

export function setLabelRegion(label, region) {
  return applyChanges([{ before: label, after: { ...label, region } }], `Changed the label to ${region}.`);
}

export const deleteLabel = (label) => applyChanges([{ before: label, after: null }], "Deleted the label.");

/** Give all of the photo's labels the name `garment`, since training requires one name for each photo. */
export async function renameGarment(garment) {
  const labels = labelState.labels.filter((label) => label.garment !== garment);
  if (labels.length === 0) return;
  const changes = labels.map((label) => ({ before: label, after: { ...label, garment } }));
  await applyChanges(changes, `Renamed the garment in this photo to ${garment}.`);
}

/** Return the index of a label on the same point as `label` with another region, or -1. */
export function findConflictIndex(label) {
  const maxDistancePx = SAME_POINT_FRACTION * Math.max(...photo.size_px);
  return labelState.labels.findIndex((other) => other.region !== label.region && getDistance(other.pixel, label.pixel) <= maxDistancePx);
}

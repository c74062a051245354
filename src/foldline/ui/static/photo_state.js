// The open photo. The page keeps its file, so that a restarted server can be given it again.
import { loadFile, sendFile, sendGet } from "./api.js";

const STORAGE_KEY = "foldline.photoId";

/** The server's description of the photo, with `file` and `previewUrl`; or null. */
export let photo = null;

export async function loadPhoto(file) {
  const copy = await loadFile(file);
  await setPhoto(await sendFile("upload_photo", copy), copy);
}

/** After a reload, reopen this tab's photo if the server still has it. */
export async function restorePhoto() {
  const photoId = sessionStorage.getItem(STORAGE_KEY);
  if (!photoId) return;
  try {
    await setPhoto(await sendGet("get_photo", { photo_id: photoId }), null);
  } catch (error) {
    if (error.type !== "PhotoNotOpenError") throw error;
  }
}

async function setPhoto(description, file) {
  const preview = await sendGet("get_photo_preview", { photo_id: description.id });
  if (photo) URL.revokeObjectURL(photo.previewUrl);
  photo = { ...description, file, previewUrl: URL.createObjectURL(preview) };
  sessionStorage.setItem(STORAGE_KEY, photo.id);
}

/**
 * Return the result of `send(handler, parameters)` with the open photo's ID added to `parameters`. If the photo is not
 * in the server's cache, upload it and retry once.
 */
export async function sendForPhoto(send, handler, parameters = {}) {
  const sendOnce = () => send(handler, { ...parameters, photo_id: photo.id });
  try {
    return await sendOnce();
  } catch (error) {
    if (error.type !== "PhotoNotOpenError" || !photo.file) throw error;
    await sendFile("upload_photo", photo.file);
    return sendOnce();
  }
}

// A radio group whose selection is saved on the server.
import { createElement } from "./dom.js";
import { showStatus } from "./messages.js";
import { enqueueTask } from "./task_queue.js";

/**
 * Return a radio group labelled `title`, with `storedValue` selected. `options` maps each option's text to its value. A
 * new selection is passed to `saveValue`; if that fails, the stored value is selected again.
 */
export function createChoice(title, options, storedValue, saveValue) {
  const name = crypto.randomUUID();
  const inputs = new Map();
  const labels = Object.entries(options).map(([text, value]) => {
    const onchange = () => enqueueTask(async () => {
      try {
        await saveValue(value);
        storedValue = value;
        showStatus(`Saved: ${title.toLowerCase()} is "${text}".`);
      } finally {
        inputs.get(storedValue).checked = true;
      }
    });
    inputs.set(value, createElement("input", { type: "radio", name, checked: value === storedValue, onchange }));
    return createElement("label", {}, inputs.get(value), ` ${text}`);
  });
  return createElement("div", { className: "choice", role: "radiogroup", ariaLabel: title }, createElement("span", {}, title), ...labels);
}

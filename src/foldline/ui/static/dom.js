// Element construction. String children always become text nodes, never markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function createRemoveButton(ariaLabel, onclick) {
  return createElement("button", { className: "remove", ariaLabel, title: ariaLabel, onclick }, "×");
}

/** Return a list entry's button, which shows `title` above `detail` and has the click handler `onclick`. */
export function createLinkButton(title, detail, onclick) {
  return createElement("button", { className: "link", onclick }, title, createElement("small", {}, detail));
}

/** Show `text` in the element `id`, or hide the element if `text` is null. */
export function setNotice(id, text) {
  Object.assign(getElement(id), { textContent: text ?? "", hidden: !text });
}

/** Make the button `buttonId` open the hidden file input `inputId`, and pass each chosen file to `onFile`. */
export function connectFileInput(buttonId, inputId, onFile) {
  const input = getElement(inputId);
  getElement(buttonId).onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    // Without this, choosing the same file again would fire no event.
    input.value = "";
    if (file) onFile(file);
  };
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

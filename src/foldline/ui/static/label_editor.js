// The "Label points" mode: the labels' markers, their list and the list of labelled photos.
import { sendGet } from "./api.js";
import { createElement, createLinkButton, createRemoveButton, formatCount, getElement, setNotice } from "./dom.js";
import {
  addLabel, deleteLabel, findConflictIndex, labelHistory, labelState, moveLabel, renameGarment, setLabelRegion,
} from "./label_state.js";
import { photo } from "./photo_state.js";
import { getDistance } from "./photo_view.js";

const garmentInput = getElement("garment-name");
const regionSelect = getElement("new-region");
const SAME_CLICK_PX = 2;
let selectedLabel = null;

/**
 * Return the label editor's interface for photo_tab.js. `runAction` queues a task and redraws the tab after it.
 * `openPhoto` opens the file of a labelled photo that the user selects.
 */
export function createLabelEditor(runAction, openPhoto) {
  garmentInput.onchange = () => {
    const garment = garmentInput.value.trim();
    runAction(() => renameGarment(garment));
  };
  return {
    history: labelHistory,
    getProblem,
    getPrompt,
    getOverlay,
    render: () => renderPanel(runAction, openPhoto),
    getClickOptions: () => ({ region: regionSelect.value, garment: garmentInput.value.trim() }),
    handleClick,
    handleDrag: (marker, pixel) => moveLabel(marker.label, pixel),
    deleteSelection: () => getSelectedIndex() >= 0 && deleteLabel(selectedLabel),
  };
}

const getSelectedIndex = () => labelState.labels.findIndex((label) => JSON.stringify(label) === JSON.stringify(selectedLabel));
const getGarmentNames = () => [...new Set(labelState.labels.map((label) => label.garment))];

function getProblem() {
  if (!photo) return "Open a photo to label its points.";
  return photo.cells.length === 0 ? photo.layout_error : null;
}

function getPrompt() {
  const index = getSelectedIndex();
  if (index < 0) return "Name the garment, choose a region, then click its point. Drag a label to move it.";
  return `Label ${index + 1} is selected. Change its region in the list, drag it, or press Delete.`;
}

async function handleClick(pixel, marker, { region, garment }) {
  // The second click of a double click arrives before the first one's marker is drawn.
  selectedLabel = marker?.label ?? labelState.labels.find((label) => getDistance(label.pixel, pixel) <= SAME_CLICK_PX);
  if (selectedLabel) return;
  const names = getGarmentNames();
  await addLabel(pixel, region, names.length === 1 ? names[0] : garment);
}

function getOverlay() {
  const selectedIndex = getSelectedIndex();
  const markers = labelState.labels.map((label, index) => {
    const classNames = ["label"];
    if (findConflictIndex(label) >= 0) classNames.push("conflict");
    if (index === selectedIndex) classNames.push("selected");
    return { label, pixel: label.pixel, text: String(index + 1), caption: label.region, className: classNames.join(" ") };
  });
  return { markers, arrows: [] };
}

function createLabelItem(label, index, runAction) {
  const regions = new Set([...photo.regions, label.region]);
  const options = [...regions].map((region) => new Option(region || "no region", region, false, region === label.region));
  const select = createElement("select", {
    ariaLabel: `Region of label ${index + 1}`,
    onchange: ({ target: { value } }) => runAction(() => setLabelRegion(label, value)),
  }, ...options);
  const conflictIndex = findConflictIndex(label);
  const detail = conflictIndex < 0
    ? createElement("span", { className: "grow hint" }, `at ${label.pixel.join(", ")}`)
    : createElement("span", { className: "grow failure" }, `contradicts label ${conflictIndex + 1}`);
  return createElement("li", { ariaCurrent: String(index === getSelectedIndex()) },
    createElement("span", { className: "number" }, index + 1),
    select,
    detail,
    createRemoveButton(`Delete label ${index + 1}`, () => runAction(() => deleteLabel(label))),
  );
}

function createPhotoItem({ image, garment, label_count: labelCount }, runAction, openPhoto) {
  const openFile = async () => openPhoto(new File([await sendGet("get_labelled_photo", { image })], image));
  return createElement("li", { ariaCurrent: String(image === labelState.image) },
    createLinkButton(garment || "unnamed garment", `${image}, ${formatCount(labelCount, "label")}`, () => runAction(openFile)),
  );
}

function renderRegionSelect() {
  const regions = photo?.regions ?? [];
  const chosenRegion = regionSelect.value;
  const options = regions.map((region) => new Option(region, region, false, region === chosenRegion));
  regionSelect.replaceChildren(new Option("Choose…", ""), ...options);
}

function renderPanel(runAction, openPhoto) {
  const names = getGarmentNames();
  if (names.length > 0 && document.activeElement !== garmentInput) garmentInput.value = names.length === 1 ? names[0] : "";
  const nameWarning = names.length > 1 ? `These labels name different garments (${names.join(", ")}). Enter one name for all.` : null;
  setNotice("label-warning", labelState.error ?? nameWarning);
  if (document.activeElement !== regionSelect) renderRegionSelect();
  getElement("labels").replaceChildren(...labelState.labels.map((label, index) => createLabelItem(label, index, runAction)));
  getElement("labelled-photos").replaceChildren(...labelState.labelledPhotos.map((each) => createPhotoItem(each, runAction, openPhoto)));
}

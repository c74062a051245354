// The Grasps tab: pages through a batch, and labels its grasps.
import { getApiUrl, sendGet, sendPost } from "./api.js";
import { createChoice } from "./choice.js";
import { createElement, getElement, setNotice } from "./dom.js";
import { enqueueTask } from "./task_queue.js";

const LABELS = { "too little": "little", good: "good", "too many layers": "layers", "no label": "" };
const batchSelect = getElement("batch");
let pageNumber = 1;

function createGraspCard(batch, { name, label, touch_label: touchLabel, error }) {
  if (error) return createElement("figure", { className: "card" }, createElement("p", { className: "notice" }, error));
  const touchText = Object.keys(LABELS).find((text) => LABELS[text] === touchLabel);
  return createElement("figure", { className: "card" },
    createElement("img", { src: getApiUrl("get_grasp_image", { batch, name }), alt: `Grasp ${name}`, loading: "lazy" }),
    createElement("figcaption", {},
      createChoice("Label", LABELS, label, (value) => sendPost("label_grasp", { batch, name, label: value })),
      createElement("small", {}, touchLabel ? `The touch classifier said: ${touchText}.` : "Not classified by touch."),
    ),
  );
}

async function showPage(page) {
  const batch = batchSelect.value;
  // Cards of another batch must not stay on screen if the request fails.
  getElement("grasp-cards").replaceChildren();
  const result = await sendGet("list_grasps", { batch, page });
  pageNumber = result.page;
  getElement("page-number").textContent = `Page ${pageNumber} of ${result.page_count}`;
  getElement("previous-page").disabled = pageNumber === 1;
  getElement("next-page").disabled = pageNumber === result.page_count;
  setNotice("grasp-notice", result.label_error && `The stored labels are not shown. ${result.label_error}`);
  getElement("grasp-cards").replaceChildren(...result.grasps.map((grasp) => createGraspCard(batch, grasp)));
}

export function refreshGraspsTab() {
  return enqueueTask(async () => {
    const batches = await sendGet("list_batches");
    const chosenBatch = batchSelect.value;
    batchSelect.replaceChildren(...batches.map((batch) => new Option(batch, batch, false, batch === chosenBatch)));
    getElement("grasp-toolbar").hidden = batches.length === 0;
    if (batches.length > 0) return showPage(pageNumber);
    getElement("grasp-cards").replaceChildren("There are no grasps yet. Run 'foldline collect'.");
  });
}

export function connectGraspsTab() {
  batchSelect.onchange = () => enqueueTask(() => showPage(1));
  getElement("previous-page").onclick = () => enqueueTask(() => showPage(Math.max(pageNumber - 1, 1)));
  getElement("next-page").onclick = () => enqueueTask(() => showPage(pageNumber + 1));
}

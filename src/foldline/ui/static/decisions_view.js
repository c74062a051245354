// A trial's decisions, each with its camera frame, heatmap and tactile image.
import { createElement } from "./dom.js";

const CAPTIONS = { frame: "Camera frame", heat: "Heatmap", touch: "Tactile sensor" };
const formatColour = (rgb) => `rgb(${rgb.join(" ")})`;

function createKeyEntry(text, className, style) {
  const swatch = createElement("span", { className: `swatch ${className}` });
  Object.assign(swatch.style, style);
  return createElement("span", {}, swatch, text);
}

function createHeatmapKey({ keypoints, affordance, target }) {
  return createElement("div", { className: "key heatmap-key" },
    "Heatmap key (brighter is more probable):",
    ...Object.entries(keypoints).map(([name, rgb]) => createKeyEntry(name, "", { background: formatColour(rgb) })),
    createKeyEntry("chance of a good grasp, 0 to 1", "gradient", { background: `linear-gradient(to right, #000, ${formatColour(affordance)})` }),
    createKeyEntry("grasp target", "ring", { color: formatColour(target) }),
  );
}

/** Return the row element for `decision` of `trial`. `getFileUrl` maps a file name to its URL. */
export function createDecision(decision, trial, getFileUrl) {
  const text = `${decision.time_s.toFixed(1)} s, ${decision.state}: ${decision.reason}`;
  const imageTypes = Object.keys(CAPTIONS).filter((type) => trial.files.includes(decision[type]));
  if (imageTypes.length === 0) return createElement("p", { className: "decision" }, text);
  const figures = imageTypes.map((type) => createElement("figure", {},
    createElement("img", { src: getFileUrl(decision[type]), alt: CAPTIONS[type], loading: "lazy" }),
    createElement("figcaption", {}, CAPTIONS[type]),
  ));
  return createElement("details", {},
    createElement("summary", {}, text),
    createElement("div", { className: "media" }, ...figures),
    imageTypes.includes("heat") ? createHeatmapKey(trial.heatmap_key) : null,
  );
}

// Shows where the pixel under the pointer lies on the garment's template.
import { createSvgElement, getElement } from "./dom.js";
import { getDistance } from "./photo_view.js";

const MAX_DISTANCE_CELLS = 1.5;

function findNearestCell(photo, pixel) {
  const nearbyCells = photo.cells.filter((cell) => getDistance(cell, pixel) < MAX_DISTANCE_CELLS * photo.cell_size_px);
  return nearbyCells.sort((first, second) => getDistance(first, pixel) - getDistance(second, pixel))[0];
}

/** Draw the template match of `pixel` of `photo`. `pixel` is null while the pointer is outside the photo. */
export function drawMatch(photo, pixel) {
  const card = getElement("match");
  card.hidden = !photo?.cells.length;
  if (card.hidden) return;
  const { aspect, outline } = photo.template;
  const template = getElement("template");
  template.setAttribute("viewBox", `0 0 ${aspect} 1`);
  template.replaceChildren(createSvgElement("polygon", { points: outline.map(([u, v]) => `${u * aspect},${v}`).join(" ") }));
  const cell = pixel && findNearestCell(photo, pixel);
  if (!cell) {
    card.className = "card hint";
    getElement("match-text").textContent = pixel ? "Not on the garment." : "Point at the garment to see its match.";
    return;
  }
  const [u, v, regionIndex, probability] = cell.slice(2);
  const isConfident = probability >= photo.threshold;
  // Descriptors cannot tell a point from its mirror image, so both are drawn.
  template.append(...[u, 1 - u].map((x) => createSvgElement("circle", { cx: x * aspect, cy: v, r: 0.06 })));
  card.className = isConfident ? "card success" : "card uncertain";
  const confidence = isConfident ? "confident" : "not confident";
  getElement("match-text").textContent = `${photo.regions[regionIndex]}, ${Math.round(100 * probability)}%: ${confidence}`;
}

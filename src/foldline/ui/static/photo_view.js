// Draws the photo with its markers, and turns pointer events into clicks and drags in photo pixels.
// A marker is drawn only from stored values. Until an edit is stored, its position is shown as a dashed circle.
import { createSvgElement, getElement } from "./dom.js";

const MARKER_RADIUS_PX = 10;
const DRAG_THRESHOLD_PX = 4;
const ARROWHEAD_PX = 9;

const view = getElement("photo-view");
const markersByElement = new WeakMap();
let overlay = { markers: [], arrows: [] };
let gesture = null;

export const getDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);

export function showPhoto(photo) {
  const [width, height] = photo.size_px;
  // Integer coordinates are the centres of pixels.
  view.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
  const image = getElement("photo-image");
  image.setAttribute("href", photo.previewUrl);
  image.setAttribute("width", width);
  image.setAttribute("height", height);
  view.removeAttribute("hidden");
  getElement("drop-hint").hidden = true;
}

/** Draw `markers` ({pixel, text, className, caption}) and `arrows` (pairs of pixels). */
export function drawOverlay({ markers, arrows }) {
  overlay = { markers, arrows };
  getElement("overlay").replaceChildren(...arrows.map(createArrow), ...markers.map(createMarker));
}

const getScreenScale = () => view.getScreenCTM()?.a || 1;

/** Return an SVG transform that has its origin at the photo pixel (`x`, `y`) and screen pixels as its unit. */
const getTransform = ([x, y]) => `translate(${x} ${y}) scale(${1 / getScreenScale()})`;

function createMarker(marker) {
  const element = createSvgElement(
    "g",
    { class: `marker ${marker.className}`, transform: getTransform(marker.pixel) },
    createSvgElement("circle", { r: MARKER_RADIUS_PX }),
    createSvgElement("text", {}, marker.text),
    createSvgElement("text", { class: "caption", x: MARKER_RADIUS_PX + 5 }, marker.caption ?? ""),
  );
  markersByElement.set(element, marker);
  return element;
}

function createArrow([start, end]) {
  const tipPx = Math.max(getDistance(start, end) * getScreenScale() - MARKER_RADIUS_PX - 3, 0);
  const basePx = tipPx - ARROWHEAD_PX;
  const angleDeg = (Math.atan2(end[1] - start[1], end[0] - start[0]) * 180) / Math.PI;
  return createSvgElement("path", {
    class: "arrow",
    transform: `${getTransform(start)} rotate(${angleDeg})`,
    d: `M 0 0 H ${tipPx} M ${basePx} -6 L ${tipPx} 0 L ${basePx} 6`,
  });
}

function getPixel(event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(view.getScreenCTM().inverse());
  return [point.x, point.y];
}

function cancelGesture() {
  gesture?.pendingPoint.remove();
  gesture = null;
}

/** Call `onHover(pixel)`, `onClick(pixel, marker)` and `onDrag(marker, pixel)`. The last two return promises. */
export function connectPointer({ onHover, onClick, onDrag }) {
  view.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    cancelGesture();
    const start = getPixel(event);
    const marker = markersByElement.get(event.target.closest(".marker"));
    const pendingPoint = createSvgElement("circle", { class: "pending", r: MARKER_RADIUS_PX, transform: getTransform(start) });
    getElement("pending-points").append(pendingPoint);
    gesture = { start, marker, pendingPoint, hasMoved: false };
    view.setPointerCapture(event.pointerId);
  };
  view.onpointermove = (event) => {
    const pixel = getPixel(event);
    onHover(pixel);
    if (!gesture) return;
    gesture.hasMoved ||= getDistance(gesture.start, pixel) * getScreenScale() > DRAG_THRESHOLD_PX;
    gesture.pendingPoint.setAttribute("transform", getTransform(pixel));
  };
  view.onpointerup = async (event) => {
    if (!gesture) return;
    const { marker, pendingPoint, hasMoved } = gesture;
    gesture = null;
    const pixel = getPixel(event);
    await (marker && hasMoved ? onDrag(marker, pixel) : onClick(pixel, marker));
    pendingPoint.remove();
  };
  view.onpointercancel = cancelGesture;
  view.onpointerleave = () => onHover(null);
  new ResizeObserver(() => drawOverlay(overlay)).observe(view.parentElement);
}

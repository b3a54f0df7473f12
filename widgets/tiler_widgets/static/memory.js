import { adopt, make, watch } from "./dom.js";

const SIDE_PIXELS = 132;
// Lightness falls steadily along the ramp, so it reads without its hues. Both ends show in both themes.
const RAMP = [[255, 226, 138], [247, 148, 60], [203, 52, 72], [122, 40, 184]];
const HELD = [38, 140, 120];

function heat(level) {
  const place = ((level - 1) / 254) * (RAMP.length - 1);
  const low = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[low].map((value, at) => value + (RAMP[low + 1][at] - value) * (place - low));
}

/** A map of an array, from one byte a cell, with the tiles of this iteration outlined. */
function map(array, levels, colour, caption, scale) {
  const [rows, columns] = array.cells;
  const canvas = make("canvas", { width: columns, height: rows, role: "img", ariaLabel: `${array.name}: ${caption}` });
  const image = new ImageData(columns, rows);
  for (let at = 0; at < levels.byteLength; at++) {
    const level = levels.getUint8(at);
    if (level) image.data.set([...colour(level), 255], at * 4);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  const [height, width] = array.shape.map((size) => `${Math.max(size * scale, 12)}px`);
  Object.assign(canvas.style, { height, width });
  const outlines = array.tiles.map((shares) => {
    const outline = make("span");
    outline.style.inset = shares.map((share) => `${share * 100}%`).join(" ");
    return outline;
  });
  const frame = make("div", { className: "tiler-map" }, canvas, ...outlines);
  return make("figure", {}, frame, make("figcaption", { className: "tiler-muted" }, caption));
}

function render({ model, el }) {
  adopt(el, "memory");
  const summary = make("span", { role: "status" });
  const ramp = make("span", { className: "tiler-ramp" });
  ramp.style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  const most = make("span");
  const legend = make("span", { className: "tiler-tools tiler-muted" }, "misses of an element: 1", ramp, most);
  const maps = make("div", { className: "tiler-maps" });
  el.append(make("div", { className: "tiler-bar" }, make("strong", {}, "Cache"), summary, legend), maps);
  watch(model, ["_state"], () => {
    const state = model.get("_state");
    const scale = Math.min(SIDE_PIXELS / Math.max(...state.arrays.flatMap((array) => array.shape)), 16);
    summary.textContent = state.summary;
    most.textContent = state.most;
    legend.hidden = maps.hidden = !state.arrays.length;
    const sections = state.arrays.map((array) => {
      const held = map(array, array.held, () => HELD, "in the cache", scale);
      const missed = map(array, array.misses, heat, array.caption, scale);
      return make("section", {}, make("strong", {}, array.name), held, missed);
    });
    maps.replaceChildren(...sections);
  });
}

export default { render };

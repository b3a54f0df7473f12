import { adopt, make, put, watch } from "./dom.js";

const HINT = "Click a point to open its schedule, or use the arrow keys and Enter.";
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** The number of the nearest target in a direction, or `from` if there is none. */
function neighbour(targets, from, [dx, dy]) {
  const [, x, y] = targets[from];
  let best = { number: from, distance: Infinity };
  targets.forEach(([, left, top], number) => {
    const ahead = (left - x) * dx + (top - y) * dy;
    const aside = Math.abs((left - x) * dy + (top - y) * dx);
    const distance = ahead + aside / 100;
    if (ahead > 1e-6 && distance < best.distance) best = { number, distance };
  });
  return best.number;
}

function render({ model, el }) {
  adopt(el, "sweep");
  const targets = model.get("_targets");
  const caption = make("div", { className: "tiler-caption" });
  const describe = (number) => (caption.textContent = targets[number]?.[0] ?? HINT);
  const rest = () => describe(model.get("_chosen"));
  const buttons = targets.map(([text, ...box], number) => {
    const button = make("button", { type: "button", ariaLabel: text, tabIndex: number ? -1 : 0 });
    ["left", "top", "width", "height"].forEach((side, at) => (button.style[side] = `${100 * box[at]}%`));
    button.onclick = () => put(model, "_chosen", number);
    button.onmouseenter = button.onfocus = () => describe(number);
    button.onmouseleave = button.onblur = rest;
    button.onkeydown = (event) => {
      if (!DIRECTIONS[event.key]) return;
      event.preventDefault();
      buttons[neighbour(targets, number, DIRECTIONS[event.key])].focus();
    };
    return button;
  });
  const chart = make("div", { className: "tiler-chart", innerHTML: model.get("_image") }, ...buttons);
  const remarks = make("div", { className: "tiler-caption tiler-muted" }, model.get("_remarks"));
  remarks.hidden = !remarks.textContent;
  el.append(chart, caption, remarks);
  watch(model, ["_chosen"], () => {
    buttons.forEach((button, number) => button.classList.toggle("tiler-chosen", number === model.get("_chosen")));
    rest();
  });
}

export default { render };

import { adopt, make, watch } from "./dom.js";

function render({ model, el }) {
  adopt(el, "listing");
  const code = make("div", { className: "tiler-code", tabIndex: 0, role: "group" });
  code.ariaLabel = "The IR. The up and down keys select an op.";
  el.append(make("div", { className: "tiler-bar" }, make("strong", {}, "MLIR")), code);
  let cursor = null;

  function pick(line) {
    if (!line?.dataset.key) return;
    cursor = line;
    model.send({ pick: line.dataset.key });
  }

  function light() {
    const keys = new Set(model.get("_lit"));
    const lit = [...code.children].filter((line) => line.classList.toggle("tiler-lit", keys.has(line.dataset.key)));
    if (!lit.includes(cursor)) cursor = lit[0];
    if (!cursor) return;
    // scrollIntoView would scroll the whole notebook too.
    const above = cursor.offsetTop - code.scrollTop;
    if (above < 0 || above > code.clientHeight - 20) code.scrollTop = cursor.offsetTop - code.clientHeight / 3;
  }

  code.onclick = (event) => pick(event.target.closest("[data-key]"));
  code.onkeydown = (event) => {
    const side = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
    if (!side) return;
    event.preventDefault();
    pick(cursor ? cursor[side] : code.firstElementChild);
  };
  watch(model, ["_html"], () => {
    code.innerHTML = model.get("_html");
    light();
  });
  model.on("change:_lit", light);
  const observer = new ResizeObserver(light); // it cannot scroll before it is laid out
  observer.observe(code);
  return () => observer.disconnect();
}

export default { render };

import { adopt, button, make, watch } from "./dom.js";

function render({ model, el }) {
  adopt(el, "timeline");
  const measure = button("Measure time", "Compile this schedule and time it", () => model.send({ measure: true }));
  const status = make("span", { className: "tiler-muted", role: "status" });
  const rows = make("div");
  const tools = make("span", { className: "tiler-tools" }, measure);
  el.append(make("div", { className: "tiler-bar" }, make("strong", {}, "Steps"), status, tools), rows);
  const plot = make("div");
  const roofline = make("details", { className: "tiler-roofline", open: true }, make("summary", {}, "Roofline"), plot);
  el.append(roofline);
  watch(model, ["_roofline"], () => (roofline.hidden = !(plot.innerHTML = model.get("_roofline"))));

  function stepButton(branch, step, age) {
    const chip = button("", step.summary, () => model.send({ show: [branch, age] }));
    chip.className = "tiler-step";
    chip.ariaCurrent = step.current ? "step" : null;
    chip.dataset.key = step.key;
    chip.append(make("strong", {}, step.title), ...step.lines.map((line) => make("small", {}, line)));
    return chip;
  }

  function branchRow(branch, number, all) {
    const row = make("div", { className: "tiler-branch", role: "group", ariaLabel: `Branch ${number + 1}` });
    if (all.length > 1) row.append(make("span", { className: "tiler-muted" }, `Branch ${number + 1}`));
    row.append(...branch.steps.map((step, age) => stepButton(number, step, age)));
    if (!branch.current) {
      const compare = button("Compare", `Compare with branch ${number + 1}`, () => model.send({ compare: number }));
      row.append(Object.assign(compare, { ariaPressed: branch.compared }));
    }
    return row;
  }

  function light() {
    for (const chip of rows.querySelectorAll(".tiler-step")) {
      chip.classList.toggle("tiler-lit", chip.dataset.key === model.get("_maker"));
    }
  }

  const buttons = () => [...rows.querySelectorAll("button")];
  rows.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = move && event.target[move < 0 ? "previousElementSibling" : "nextElementSibling"];
    if (next?.matches(".tiler-step")) {
      next.focus();
      next.click();
    }
  };
  watch(model, ["_branches"], () => {
    const hadFocus = buttons().includes(document.activeElement);
    rows.replaceChildren(...model.get("_branches").map(branchRow));
    if (hadFocus) rows.querySelector("[aria-pressed=true], [aria-current]").focus();
    light();
  });
  model.on("change:_maker", light);
  watch(model, ["_status"], () => (status.textContent = model.get("_status")));
}

export default { render };

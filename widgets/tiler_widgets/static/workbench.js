import { adopt, button, download, make, watch } from "./dom.js";

const EXPORTS = { mlir: "MLIR", script: "Transform script", python: "Python program" };

function labelled(text, ...controls) {
  return make("label", {}, make("span", { className: "tiler-muted" }, text), ...controls);
}

/** The control for one parameter of a step, and a function that reads it. */
function field({ name, kind, initial, choices, hint }) {
  if (kind === "sizes") {
    const boxes = choices.map((loop) => make("input", { type: "text", size: 3, ariaLabel: `${name} ${loop}` }));
    const legend = make("span", { className: "tiler-muted" }, name);
    const labels = boxes.map((box, at) => make("label", {}, choices[at], box));
    return [make("span", { className: "tiler-sizes" }, legend, ...labels), () => boxes.map((box) => box.value)];
  }
  if (kind === "flag") {
    const box = make("input", { type: "checkbox", checked: initial, ariaLabel: name });
    return [make("label", {}, box, name), () => box.checked];
  }
  const control =
    kind === "text"
      ? make("input", { type: "text", size: 11, placeholder: hint })
      : make("select", {}, ...choices.map(([label, value]) => new Option(label, value)));
  if (initial) control.value = initial;
  control.ariaLabel = name;
  return [labelled(name, control), () => control.value];
}

function render({ model, el }) {
  adopt(el, "workbench");
  const ops = make("select", { ariaLabel: "Op", onchange: () => model.send({ pick: ops.value }) });
  const steps = make("select", { ariaLabel: "Step", onchange: showFields });
  const fields = make("span", { className: "tiler-fields" });
  const apply = make("button", { type: "submit", className: "tiler-primary" }, "Apply");
  const undo = button("Undo", "Undo", () => model.send({ undo: true }));
  const form = make("form", { className: "tiler-form" }, labelled("Op", ops), labelled("Step", steps), fields);
  form.append(make("span", { className: "tiler-controls" }, apply, undo));
  const help = make("div", { className: "tiler-muted tiler-help" });
  const error = make("div", { className: "tiler-error", role: "alert" });
  const python = make("pre", { className: "tiler-python", tabIndex: 0, ariaLabel: "The Python for these steps" });
  const copy = button("Copy Python", "Copy Python", () => {
    getSelection().selectAllChildren(python);
    navigator.clipboard?.writeText(python.textContent); // absent on a page that is not secure; the text is selected
  });
  let awaitsExport = false;
  const saves = Object.entries(EXPORTS).map(([what, label]) =>
    button(label, `Export ${label}`, () => {
      awaitsExport = true;
      model.send({ export: what });
    }),
  );
  const tools = make("span", { className: "tiler-tools" }, copy, labelled("Export"), ...saves);
  el.append(make("div", { className: "tiler-bar" }, make("strong", {}, "Schedule by hand"), tools));
  el.append(form, help, error, python);
  let readers = [];

  function showFields() {
    const step = model.get("_offers").find((offer) => offer.name === steps.value);
    const made = (step?.fields ?? []).map((each) => [each.name, ...field(each)]);
    fields.replaceChildren(...made.map(([, element]) => element));
    readers = made.map(([name, , read]) => [name, read]);
    help.textContent = step?.help ?? "Select an op to see the steps that apply to it.";
    apply.disabled = steps.disabled = !step;
  }

  form.onkeydown = (event) => {
    if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
    event.preventDefault();
    apply.click(); // JupyterLab would swallow the implicit submission
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    model.send({ apply: steps.value, entries: Object.fromEntries(readers.map(([name, read]) => [name, read()])) });
  };
  watch(model, ["_ops", "_selected"], () => {
    ops.replaceChildren(...model.get("_ops").map(([label, key]) => new Option(label, key)));
    ops.value = model.get("_selected");
  });
  watch(model, ["_offers"], () => {
    const chosen = steps.value;
    steps.replaceChildren(...model.get("_offers").map(({ name }) => new Option(name, name, false, name === chosen)));
    showFields();
  });
  watch(model, ["_error"], () => (error.hidden = !(error.textContent = model.get("_error"))));
  watch(model, ["_python"], () => (python.hidden = copy.disabled = !(python.textContent = model.get("_python"))));
  watch(model, ["_can_undo"], () => (undo.disabled = !model.get("_can_undo")));
  // Every view of the widget hears the answer, and only the one that asked should save it.
  model.on("msg:custom", ({ name, text }) => {
    if (awaitsExport) download(name, "text/plain", text);
    awaitsExport = false;
  });
}

export default { render };

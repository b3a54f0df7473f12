// Small helpers for building controls that stay in step with a widget's model.

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function button(text, label, onclick) {
  return make("button", { type: "button", title: label, ariaLabel: label, onclick }, text);
}

/** Call `update` now, and whenever one of the traits changes. */
export function watch(model, traits, update) {
  for (const trait of traits) model.on(`change:${trait}`, update);
  update();
}

export function put(model, trait, value) {
  model.set(trait, value);
  model.save_changes();
}

export function checkbox(model, trait, text) {
  const box = make("input", { type: "checkbox", onchange: () => put(model, trait, box.checked) });
  watch(model, [trait], () => (box.checked = model.get(trait)));
  return make("label", {}, box, text);
}

/** A menu of the module's functions, hidden if there is only one. `all` names an entry for all of them. */
export function functionMenu(model, all) {
  const menu = make("select", { ariaLabel: "Function", onchange: () => put(model, "function", menu.value || null) });
  watch(model, ["_functions", "function"], () => {
    const names = model.get("_functions");
    menu.replaceChildren(...(all ? [new Option(all, "")] : []), ...names.map((name) => new Option(`@${name}`, name)));
    menu.value = model.get("function") ?? "";
    menu.hidden = names.length < 2;
  });
  return menu;
}

export function download(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Make `element` a tiler widget. Keys pressed inside it are its own, not the notebook's. */
export function adopt(element, name) {
  element.classList.add("tiler", `tiler-${name}`);
  // The notebook's shortcuts match whatever has the focus, so the mark must be on that very element.
  element.addEventListener("focusin", ({ target }) => (target.dataset.lmSuppressShortcuts = "true"));
}

import { checkbox, functionMenu } from "./dom.js";
import { Picture } from "./picture.js";

function render({ model, el }) {
  const picture = new Picture(model, el, "loop-nest", "Loop nest");
  const details = checkbox(model, "details", "Index arithmetic");
  picture.controls.append(functionMenu(model, "all functions"), details, picture.moreButton());
  return () => picture.close();
}

export default { render };

import { labelled, option } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { listModels } from "./models.js";

/** The message box's choice of model. The upstream is not asked for its list until `load` is called. */
export function modelPicker(scope) {
  const other = option("", "Other model…");
  const select = h("select.model", { "aria-label": "Model", onchange, onfocus: load });
  let names = [];
  let model = "";
  let listing = null;

  function set(name) {
    model = name ?? "";
    const choices = [...new Set([model, ...names])].filter(Boolean).sort();
    const prompt = !model && h("option", { value: "", disabled: true }, "Choose a model");
    setChildren(
      select,
      prompt,
      choices.map((choice) => option(choice)),
      other,
    );
    select.value = model;
  }

  function askForName() {
    const name = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
    ask({
      title: "Choose a model",
      fields: labelled("Model name", name, "As the upstream spells it."),
      confirm: "Use this model",
      onConfirm: () => set(name.value.trim()),
    });
  }

  function onchange() {
    if (!other.selected) model = select.value;
    else {
      set(model);
      askForName();
    }
  }

  /** Resolves to the names on offer. */
  function load() {
    listing ??= listModels(scope()).then((found) => {
      names = found;
      if (names.length) set(model);
      return names;
    });
    return listing;
  }

  function reload() {
    listing = null;
    return load();
  }

  set("");
  return { element: select, set, load, reload, askForName, value: () => model };
}

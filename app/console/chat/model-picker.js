import { afterOutage } from "../api.js";
import { button, labelled, option } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { listModels } from "./models.js";

/** The message box's choice of model. The upstream is not asked for its list until `load` is called. */
export function modelPicker(scope, { onListed, onChosen }) {
  const other = option("", "Other model…");
  const select = h("select.model", { "aria-label": "Model", onchange, onfocus });
  const problem = h("p.hint.model-problem", { role: "status" });
  const retry = button("Try again", reload, { kind: "link" });
  let names = [];
  let model = "";
  let listing = null;
  let failure = null;
  let isWanted = false;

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
    drawProblem();
  }

  /** Shows that the list failed to load, but only if the user has no model or has asked to choose another. */
  function drawProblem() {
    const isShown = failure && (isWanted || !model);
    setChildren(problem, isShown && [`The model list did not load: ${failure.message} `, retry]);
  }

  function onfocus() {
    isWanted = true;
    load();
  }

  function askForName() {
    const name = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
    ask({
      title: "Choose a model",
      fields: labelled("Model name", name, "As the upstream spells it."),
      confirm: "Use this model",
      onConfirm: () => {
        isWanted = false;
        set(name.value.trim());
        onChosen(model);
      },
    });
  }

  function onchange() {
    if (!other.selected) onChosen((model = select.value));
    else {
      set(model);
      askForName();
    }
  }

  async function fetchNames() {
    try {
      names = await listModels(scope());
      failure = null;
      set(model);
      onListed?.(names);
    } catch (error) {
      listing = null;
      failure = error;
      afterOutage(error, () => select.isConnected && load());
      drawProblem();
    }
  }

  /** Asks for the list, unless it has come. */
  function load() {
    if (scope()) listing ??= fetchNames();
  }

  function reload() {
    listing = null;
    load();
  }

  set("");
  return { element: select, problem, set, load, reload, askForName, value: () => model };
}

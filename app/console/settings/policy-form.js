import { rest } from "../api.js";
import { button, problemLine } from "../ui/controls.js";
import { h, reconcile, uniqueId } from "../ui/dom.js";
import { notice } from "../ui/states.js";
import { queue } from "../ui/tasks.js";
import { advice } from "./advice.js";
import { FOLDED_GROUPS, MAIN_FIELDS } from "./fields.js";
import { INPUTS } from "./inputs.js";

const SOURCES = {
  default: "the default",
  global: "global settings",
  workspace: "the workspace",
  agent: "the agent",
};

function fieldRow(name, field, { change, listModels }) {
  const { input, read, write, extra } = INPUTS[field.control](field, listModels);
  const help = h("p.hint", { id: uniqueId() }, field.help);
  const origin = h("span");
  const problem = problemLine();
  const reset = button("Reset", resetToInherited, { kind: "link", "aria-label": `Reset ${field.label}` });
  let shown;

  async function attempt(suffix, options) {
    try {
      await change(suffix, options);
      problem.textContent = "";
    } catch (error) {
      problem.textContent = `Not saved: ${error.message}`;
    }
    input.ariaInvalid = String(Boolean(problem.textContent));
  }

  function save() {
    if (input.validity.valid) return attempt("", { method: "PATCH", body: { [name]: read() } });
    problem.textContent = `Not saved: ${input.validationMessage}`;
    input.ariaInvalid = "true";
  }

  function resetToInherited() {
    input.focus();
    return attempt(`/${name}`, { method: "DELETE" });
  }

  /** An input is written only when its own field changed, so saving one never disturbs typing in another. */
  function update(policy) {
    const { value, source, inherited } = policy[name];
    if (shown !== JSON.stringify(policy[name])) write(value);
    shown = JSON.stringify(policy[name]);
    origin.textContent = inherited ? `Inherited from ${SOURCES[source]}` : "Set here";
    reset.hidden = inherited;
    element.classList.toggle("set-here", !inherited);
  }

  input.id = uniqueId();
  input.setAttribute("aria-describedby", help.id);
  input.addEventListener("change", save);
  const element = h(
    `div.setting.${field.control}-setting`,
    { "data-field": name },
    h("label", { for: input.id }, field.label),
    help,
    h("p.origin", null, origin, reset),
    input,
    extra,
    problem,
  );
  return { element, input, update };
}

/** The policy at `path`. Each field is saved as it changes. */
export function policyForm(path, initial, { listModels, onChange }) {
  const rows = new Map();
  const inOrder = queue();
  const notes = h("div.advice", { "aria-live": "polite" });

  async function change(suffix, options) {
    update(await inOrder(() => rest(path + suffix, options)));
    onChange();
  }

  function build(fields) {
    return Object.entries(fields).map(([name, field]) => {
      rows.set(name, fieldRow(name, field, { change, listModels }));
      return rows.get(name).element;
    });
  }

  function note({ text, field, remedy }) {
    const goToField = () => {
      folded.open = true;
      rows.get(field).input.focus();
    };
    return notice(text, button(remedy, goToField, { kind: "link" }));
  }

  function update(policy) {
    for (const row of rows.values()) row.update(policy);
    reconcile(
      notes,
      advice(policy).map((item) => ({ key: item.field, state: item, build: () => note(item) })),
    );
    const setHere = folded.querySelectorAll(".set-here").length;
    foldedCount.textContent = setHere ? `${setHere} set here` : "";
  }

  const foldedCount = h("span.hint");
  const groups = Object.entries(FOLDED_GROUPS).map(([title, fields]) => [
    h("h3", null, title),
    build(fields),
  ]);
  const folded = h("details.folded", null, h("summary", null, "More settings", foldedCount), groups);
  const element = h("div", null, build(MAIN_FIELDS), notes, folded);
  update(initial);
  return element;
}

import { rest } from "../api.js";
import { button } from "../ui/controls.js";
import { copyButton } from "../ui/copy.js";
import { h, reconcile } from "../ui/dom.js";
import { notice } from "../ui/states.js";
import { queue } from "../ui/tasks.js";
import { advice, conflictOf, sideEffects } from "./advice.js";
import { fieldRow } from "./field-row.js";
import { FOLDED_GROUPS, MAIN_FIELDS } from "./fields.js";
import { policyTrial } from "./trial.js";

/** The policy at `path`. Each field is saved as it changes, unless it is being tried. `view` is what is open. */
export function policyForm(path, initial, { listModels, view }) {
  const rows = new Map();
  const inOrder = queue();
  const notes = h("div.advice", { "aria-live": "polite" });
  const patch = (body) => change("", { method: "PATCH", body });
  const trial = view && policyTrial(view.routes, { save: patch, onChange: draw });
  let saved = initial;
  let effects = [];

  function change(suffix, options) {
    return inOrder(async () => {
      const situation = () => ({ policy: saved, summary: view?.state()?.context.boundary?.summary });
      const before = situation();
      // A change can start a summary, which needs the provider's key.
      saved = await rest(path + suffix, { ...options, api: view?.routes.api ?? "chat" });
      await view?.refresh();
      effects = sideEffects(before, situation(), options.body ?? {});
      draw();
    });
  }

  function policy() {
    const tried = Object.entries(trial?.fields() ?? {});
    return {
      ...saved,
      ...Object.fromEntries(tried.map(([name, value]) => [name, { ...saved[name], value, isTried: true }])),
    };
  }

  function set(name, value) {
    const conflict = conflictOf(policy(), name, value);
    if (conflict) throw new Error(conflict);
    return trial?.isOn() ? trial.set(name, value) : patch({ [name]: value });
  }

  const reset = (name) =>
    policy()[name].isTried ? trial.drop(name) : change(`/${name}`, { method: "DELETE" });

  function build(fields) {
    return Object.entries(fields)

      .map(([name, field]) => {
        rows.set(name, fieldRow(name, field, { set, reset, listModels }));
        return rows.get(name).element;
      });
  }

  function note({ text, field, remedy, summary }) {
    const goToField = () => {
      folded.open = true;
      rows.get(field).input.focus();
    };
    return notice(
      text,
      field && button(remedy, goToField, { kind: "link" }),
      summary && copyButton(summary, "Copy that summary", "link"),
    );
  }

  function draw() {
    const shown = policy();
    for (const [name, row] of rows) row.update(shown[name]);
    const items = (all) => all.map((item) => ({ key: item.text, state: item, build: () => note(item) }));
    reconcile(notes, items(advice(shown)));
    reconcile(effectNotes, items(effects));
    const setHere = folded.querySelectorAll(".set-here").length;
    foldedCount.textContent = setHere ? `${setHere} set here` : "";
  }

  const foldedCount = h("span.hint");
  const effectNotes = h("div.stack", { "aria-live": "polite" });
  const groups = Object.entries(FOLDED_GROUPS).map(([title, fields]) => [
    h("h3", null, title),
    build(fields),
  ]);
  const folded = h("details.folded", null, h("summary", null, "More settings", foldedCount), groups);
  const footer = h("div.stack.settings-footer", null, effectNotes, trial?.panel);
  const element = h("div", null, trial?.switchRow, build(MAIN_FIELDS), notes, folded, footer);
  draw();
  return element;
}

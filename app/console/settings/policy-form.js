import { rest } from "../api.js";
import { button } from "../ui/controls.js";
import { copyButton } from "../ui/copy.js";
import { confirmed } from "../ui/dialog.js";
import { h, reconcile } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { notice } from "../ui/states.js";
import { queue } from "../ui/tasks.js";
import { advice, conflictOf, sideEffects } from "./advice.js";
import { fieldRow } from "./field-row.js";
import { FOLDED_GROUPS, MAIN_FIELDS } from "./fields.js";
import { levelTrial } from "./trial.js";

/** Asks before a retention period is saved, with the number of conversations that it would erase. */
async function mayErase(path, days) {
  const idle = (await rest(`${path}/retention`, { query: { days } })).count;
  const now = `This erases ${count(idle, "conversation")} now, and later each one that is idle for ${count(days, "day")}.`;
  return confirmed("Erase idle conversations?", `${now} This cannot be undone.`, "Save and erase");
}

/**
 * The policy of one level, at `place.path`. Each field is saved as it changes, unless `trials` is on. `view` is
 * what is open. What a change did or would do is drawn in `footer`, until `signal` aborts.
 */
export async function policyForm(place, { listModels, view, trials, footer, signal }) {
  const { path } = place;
  const rows = new Map();
  const inOrder = queue();
  const notes = h("div.advice", { "aria-live": "polite" });
  const onDiscard = () => rows.forEach((row) => row.revert());
  const trial = trials && levelTrial(trials, place, { save, onChange: draw, onDiscard });
  let saved = await withRetention(await rest(`${path}/policy`, { signal }));
  let effects = [];

  /** Marks a retention period that is set at this level, but loses to a shorter one. */
  async function withRetention(policy) {
    const setting = policy.retention_days;
    if (!setting.inherited || setting.value === null) return policy;
    return {
      ...policy,
      retention_days: { ...setting, outranked: (await rest(`${path}/retention`)).own_days },
    };
  }

  /** Sets some fields and resets others. Resolves to false if the user cancels. */
  async function save({ policy = {}, reset = [] }) {
    if (policy.retention_days && !(await mayErase(path, policy.retention_days))) return false;
    const situation = () => ({ policy: saved, summary: view?.state()?.context.boundary?.summary });
    const before = situation();
    // A change can start a summary, which needs the provider's key.
    const send = async (suffix, options) =>
      (saved = await withRetention(
        await rest(`${path}/policy${suffix}`, { ...options, api: view?.routes.api ?? "chat" }),
      ));
    if (Object.keys(policy).length) await send("", { method: "PATCH", body: policy });
    for (const name of reset) await send(`/${name}`, { method: "DELETE" });
    await view?.refresh();
    effects = sideEffects(before, situation(), policy);
    draw();
    return true;
  }

  const policy = () => trial?.fields() ?? saved;

  function set(name, value) {
    const isTried = trials?.isOn();
    return inOrder(() => {
      const conflict = conflictOf(policy(), name, value);
      if (conflict) throw new Error(conflict);
      return isTried ? trial.set(name, value) : save({ policy: { [name]: value } });
    });
  }

  function inherit(name) {
    const isTried = trials?.isOn();
    const isSaved = () => !saved[name].inherited || saved[name].outranked;
    return inOrder(() => (isTried ? trial.inherit(name, isSaved()) : save({ reset: [name] })));
  }

  function build(fields) {
    return Object.entries(fields).map(([name, field]) => {
      rows.set(name, fieldRow(name, field, { set, reset: inherit, listModels }));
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
    if (signal.aborted) return;
    const shown = policy();
    for (const [name, row] of rows) row.update(shown[name]);
    const items = (all) => all.map((item) => ({ key: item.text, state: item, build: () => note(item) }));
    const panel = trial?.panel();
    reconcile(notes, items(advice(shown)));
    reconcile(footer, panel ? [{ key: panel, build: () => panel }] : items(effects));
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
  await trial?.resume();
  draw();
  folded.open = Boolean(folded.querySelector(".tried"));
  return element;
}

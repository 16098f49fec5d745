import { PATIENCE } from "../api.js";
import { remember, remembered } from "../memory.js";
import { button, form, submitButton } from "../ui/controls.js";
import { h, setChildren } from "../ui/dom.js";
import { count, dollars, number, share } from "../ui/format.js";
import { loadInto } from "../ui/states.js";
import { table } from "../ui/table.js";
import { latestOnly } from "../ui/tasks.js";

const OUTCOMES = [
  ["Cuts", "cuts", number],
  ["Largest prompt, in tokens", "largest_prompt", number],
  ["Input cost, against no cuts", "input_cost", share],
  ["Cost", "usd", dollars],
  ["User messages still sent", "user_messages_kept", share],
];

/** Says what a replay of this conversation does not cover. */
function leftOut(state) {
  const { conversation, compaction } = state ?? {};
  const notes = [
    conversation?.chapters > 1 && `Only chapter ${conversation.chapters} is replayed.`,
    compaction && "The replay leaves out manual cuts, and saving does not undo them.",
  ].filter(Boolean);
  return notes.length > 0 && h("p.hint", null, notes.join(" "));
}

/**
 * The switch that holds changes back. One serves every level of the settings, and the tab remembers the changes,
 * so that neither another level nor a closed sheet saves or loses them.
 */
export function trialSwitch({ routes, state }) {
  const key = `trial ${routes.path}`;
  const toggle = h("input", { type: "checkbox", role: "switch" });
  const hint = h("span.hint");
  const all = () => remembered(key) ?? {};

  function draw() {
    const levels = new Set(
      Object.values(all()).map(({ level, agent }) => (agent ? `agent “${agent}”` : level)),
    );
    toggle.disabled = levels.size > 0;
    toggle.checked ||= toggle.disabled;
    hint.textContent = levels.size
      ? `Save or discard what you are trying at this level: ${[...levels].join(", ")}.`
      : "See what a change would have done to this conversation, then save or discard it.";
  }

  function keep(path, change) {
    const others = Object.entries(all()).filter(([each]) => each !== path);
    const entries = change ? [...others, [path, change]] : others;
    remember(key, entries.length > 0 && Object.fromEntries(entries));
    draw();
  }

  draw();
  const element = h(
    "label.trial-switch",
    null,
    h("span", null, h("strong", null, "Try before saving"), hint),
    toggle,
  );
  return { element, routes, state, isOn: () => toggle.checked, changeAt: (path) => all()[path], keep };
}

/** What is being tried at one level, and what that would have done to the open conversation. */
export function levelTrial(
  { routes, state, changeAt, keep },
  { path, level, agent },
  { save, onChange, onDiscard },
) {
  const outcome = h("div", { "aria-live": "polite" });
  const nextSignal = latestOnly();
  let tried = null;
  let panel = null;

  const change = () => changeAt(path) ?? { level, agent, policy: {}, reset: [] };
  const namesIn = ({ policy, reset }) => [...Object.keys(policy), ...reset];

  async function compare(signal) {
    const simulate = (body) => routes.send("POST", "/simulate", body, { signal, patience: PATIENCE.long });
    const [now, changed] = await Promise.all([simulate({}), simulate(change())]);
    const rows = OUTCOMES.filter(([, name]) => now[name] !== null && changed[name] !== null).map(
      ([label, name, format]) => [label, format(now[name]), format(changed[name])],
    );
    const heading = `Estimated, over ${count(now.requests, "request")}`;
    return [table("figures", [heading, "Now", "Changed"], rows), leftOut(state())];
  }

  /** Rejects, and changes nothing, if the server refuses a value. */
  async function setChange(next) {
    const isEmpty = !next || !namesIn(next).length;
    tried = isEmpty ? null : await routes.send("POST", "/trial", next);
    keep(path, isEmpty ? null : next);
    const signal = nextSignal();
    // A new form has none of the last one's errors.
    panel = isEmpty
      ? null
      : form(outcome, [button("Discard", discard), submitButton("Save changes")], submit);
    panel?.classList.add("trial");
    if (isEmpty) setChildren(outcome);
    else loadInto(outcome, "trial", () => compare(signal), signal);
    onChange();
  }

  async function discard() {
    await setChange(null);
    onDiscard();
  }

  async function submit() {
    if (await save(change())) await setChange(null);
  }

  function without(name) {
    const { policy, reset, ...rest } = change();
    const left = Object.entries(policy).filter(([each]) => each !== name);
    return { ...rest, policy: Object.fromEntries(left), reset: reset.filter((each) => each !== name) };
  }

  /** The level's fields as they would be, each tried one with the level that would override it, if any. */
  function fields() {
    if (!tried) return null;
    const levels = ["default", "global", "workspace", "agent", "conversation"];
    const marked = namesIn(change()).map((name) => {
      const { source } = tried.in_force[name];
      const overriddenBy = levels.indexOf(source) > levels.indexOf(level) ? source : null;
      return [name, { ...tried.at_level[name], isTried: true, overriddenBy }];
    });
    return { ...tried.at_level, ...Object.fromEntries(marked) };
  }

  function set(name, value) {
    const next = without(name);
    return setChange({ ...next, policy: { ...next.policy, [name]: value } });
  }

  function inherit(name, isSaved) {
    const next = without(name);
    return setChange({ ...next, reset: isSaved ? [...next.reset, name] : next.reset });
  }

  return { fields, set, inherit, panel: () => panel, resume: () => setChange(changeAt(path)) };
}

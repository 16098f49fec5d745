import { PATIENCE } from "../api.js";
import { button, form, submitButton } from "../ui/controls.js";
import { h, setChildren } from "../ui/dom.js";
import { number, share } from "../ui/format.js";
import { loadInto } from "../ui/states.js";
import { table } from "../ui/table.js";
import { latestOnly } from "../ui/tasks.js";

const OUTCOMES = [
  ["Cuts", "cuts", number],
  ["Largest prompt, in tokens", "largest_prompt", number],
  ["Input cost, against no cuts", "input_cost", share],
  ["User messages still sent", "user_messages_kept", share],
];

/** Holds changes back while it is on, and shows what they would have done to the open conversation. */
export function policyTrial(routes, { save, onChange }) {
  const toggle = h("input", { type: "checkbox", role: "switch", onchange: () => setFields({}) });
  const outcome = h("div", { "aria-live": "polite" });
  const buttons = [button("Discard", () => setFields({})), submitButton("Save changes")];
  const panel = form(outcome, buttons, async () => {
    await save(fields);
    setFields({});
  });
  const nextSignal = latestOnly();
  let fields = {};

  async function compare(signal) {
    const simulate = (policy) =>
      routes.send("POST", "/simulate", { policy }, { signal, patience: PATIENCE.long });
    const [now, tried] = await Promise.all([simulate({}), simulate(fields)]);
    const rows = OUTCOMES.map(([label, name, format]) => [label, format(now[name]), format(tried[name])]);
    return table("figures", [`Estimated, over ${number(now.requests)} requests`, "Now", "Changed"], rows);
  }

  function setFields(next) {
    fields = next;
    const signal = nextSignal();
    panel.hidden = !Object.keys(fields).length;
    if (panel.hidden) setChildren(outcome);
    else loadInto(outcome, "trial", () => compare(signal), signal);
    onChange();
  }

  panel.classList.add("trial");
  panel.hidden = true;
  const hint = h(
    "span.hint",
    null,
    "See what a change would have done to this conversation, then save or discard it.",
  );
  return {
    switchRow: h(
      "label.trial-switch",
      null,
      h("span", null, h("strong", null, "Try before saving"), hint),
      toggle,
    ),
    panel,
    isOn: () => toggle.checked,
    fields: () => fields,
    set: (name, value) => setFields({ ...fields, [name]: value }),
    drop: (name) => setFields(Object.fromEntries(Object.entries(fields).filter(([each]) => each !== name))),
  };
}

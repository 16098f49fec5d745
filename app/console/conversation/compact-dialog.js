import { afterOutage, PATIENCE } from "../api.js";
import { keepDraft, remember, remembered } from "../memory.js";
import { labelled } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { notice } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";

export const ACTIONS = {
  compact: {
    name: "Compact now",
    effect: "Older turns are replaced by a summary in what the model receives.",
    fate: "will be summarized",
  },
  clear: {
    name: "Clear context",
    effect: "Older turns are no longer sent to the model, and no summary is written.",
    fate: "will no longer be sent",
  },
};

export const WAITING = "Waiting for the summary that is being written";

/** What a cut hides that was sent before it, such as "2 turns and 40 steps". */
function extentOf({ newly_hidden_turns, hidden_steps }, boundary) {
  const steps = newly_hidden_turns ? hidden_steps : hidden_steps - (boundary?.hidden_steps ?? 0);
  const amounts = [
    newly_hidden_turns > 0 && count(newly_hidden_turns, "turn"),
    steps > 0 && count(steps, "step"),
  ];
  return amounts.filter(Boolean).join(" and ") || count(0, "turn");
}

/**
 * Asks before a manual cut, or before another try at one that `failed`. Returns `update`, to be called with the
 * conversation's state as it changes.
 */
export function askToCompact(routes, initial, onCut, failed) {
  const askedKey = `asked ${routes.path}`;
  // If another tab or program made the failed cut, how much it asked to keep is unknown, so the user enters
  // it.
  const asked = !failed ? { turns: "0" } : remembered(askedKey)?.id === failed.id ? remembered(askedKey) : {};
  const whole = { type: "number", min: 0, max: 1_000_000, step: 1, oninput: preview };
  const turns = h("input", { ...whole, value: asked.turns, required: true });
  const steps = h("input", { ...whole, value: asked.steps, placeholder: "Optional" });
  const focus = h("textarea", { rows: 3, placeholder: "Names, decisions, open questions…" }, failed?.focus);
  const forgetFocus = keepDraft(focus, `focus ${routes.path}`);
  const changed = h("div.stack", { role: "alert" });
  const effect = h("p");
  const focusRow = h("div.stack");
  const outcome = h("p.outcome", { role: "status" }, "Counting…");
  const nextSignal = latestOnly();
  let state = initial;
  let action;

  const compact = (body, options) => {
    const keep = {
      keep_turns: turns.valueAsNumber,
      keep_steps: steps.value ? steps.valueAsNumber : undefined,
    };
    return routes.send("POST", "/compact", { ...keep, ...body }, options);
  };
  const dryRun = (signal) => compact({ dry_run: true }, { signal, patience: PATIENCE.read });

  const { dialog, submit } = ask({
    title: "",
    fields: [
      changed,
      effect,
      h(
        "div.pair",
        null,
        labelled("Recent turns to leave", turns),
        labelled("Steps to leave in the last turn", steps),
      ),
      focusRow,
      outcome,
    ],
    confirm: "",
    async onConfirm() {
      // The strategy decides what a cut does, and may have changed since the last poll.
      const planned = await dryRun();
      if (planned.action !== action) {
        setAction(planned.action);
        preview();
        throw new Error("Nothing was cut.");
      }
      const { boundary } = state.context;
      const made = await compact({ focus: (action === "compact" && focus.value.trim()) || undefined });
      remember(askedKey, { id: made.id, turns: turns.value, steps: steps.value });
      await onCut(made, extentOf(made, boundary));
    },
  });

  function setAction(next) {
    if (next === action) return;
    const { name } = ACTIONS[next];
    if (action) setChildren(changed, notice(`The strategy has changed, so this is now “${name}”.`));
    action = next;
    dialog.querySelector("h2").textContent = submit.textContent = name;
    effect.textContent = `${ACTIONS[action].effect} The history stays whole.`;
    const hint = "Optional. It shapes this summary only.";
    setChildren(
      focusRow,
      action === "compact" && labelled("What should the summary hold on to?", focus, hint),
    );
  }

  function say(text, canCut = false) {
    outcome.textContent = text;
    submit.disabled = !canCut;
  }

  async function preview() {
    const signal = nextSignal();
    if (state.usage.state === "summarizing") return say(`${WAITING}…`);
    if (!turns.validity.valid || !steps.validity.valid)
      return say("Enter a whole number, from 0 to a million.");
    try {
      const planned = await dryRun(signal);
      setAction(planned.action);
      const extent = `${extentOf(planned, state.context.boundary)} ${ACTIONS[action].fate}.`;
      say([extent, ...planned.notes].join(" "), true);
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "nothing_to_compact") say("No turns would go. Leave fewer, or come back later.");
      else say(error.message, true);
      afterOutage(error, () => dialog.open && preview());
    }
  }

  setAction(state.context.action);
  submit.disabled = true;
  turns.select();
  preview();

  return function update(next) {
    state = next;
    // The focus text is kept for another try, until a cut has succeeded.
    if (state.compaction?.status === "done" && state.compaction.id !== initial.compaction?.id) forgetFocus();
    if (dialog.open && !dialog.querySelector("[aria-busy]")) preview();
  };
}

import { rest } from "../api.js";
import { upstreamHeaders } from "../credentials.js";
import { labelled } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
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

/** Asks before a manual cut. Returns `update`, to be called with the conversation's state as it changes. */
export function askToCompact(path, initial, onCut) {
  const { action } = initial.context;
  const { name, effect, fate } = ACTIONS[action];
  const keep = h("input", { type: "number", min: 0, step: 1, value: "0", required: true, oninput: preview });
  const focus =
    action === "compact" && h("textarea", { rows: 3, placeholder: "Names, decisions, open questions…" });
  const outcome = h("p.outcome", { role: "status" }, "Counting…");
  const nextSignal = latestOnly();
  let state = initial;

  const compact = (body, options) =>
    rest(`${path}/compact`, {
      method: "POST",
      body: { keep_turns: keep.valueAsNumber, ...body },
      ...options,
    });

  const { dialog, submit } = ask({
    title: name,
    fields: [
      h("p", null, `${effect} The history stays whole.`),
      labelled("Recent turns to leave", keep),
      focus &&
        labelled("What should the summary hold on to?", focus, "Optional. It shapes this summary only."),
      outcome,
    ],
    confirm: name,
    onConfirm: async () => {
      const body = { focus: (focus && focus.value.trim()) || undefined };
      await onCut(await compact(body, { headers: upstreamHeaders(state.conversation.api) }));
    },
  });

  function say(text, canCut = false) {
    outcome.textContent = text;
    submit.disabled = !canCut;
  }

  async function preview() {
    const signal = nextSignal();
    if (state.usage.state === "summarizing") return say(`${WAITING}…`);
    if (!keep.validity.valid) return say("Enter a whole number, 0 or more.");
    try {
      const { newly_hidden_turns } = await compact({ dry_run: true }, { signal });
      say(`${count(newly_hidden_turns, "turn")} ${fate}.`, true);
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "nothing_to_compact") say("No turns would go. Leave fewer, or come back later.");
      else say(error.message, true);
    }
  }

  submit.disabled = true;
  keep.select();
  preview();

  return function update(next) {
    state = next;
    if (dialog.open && !dialog.querySelector("[aria-busy]")) preview();
  };
}

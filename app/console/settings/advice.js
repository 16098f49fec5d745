// With a smaller step, more than one request in five starts differently from the one before it.
const CACHE_FRIENDLY_STEP = 5;

/** Returns advice about a policy, each item with the field to change. */
export function advice(policy) {
  const { auto_compact, keep_turns, step_turns, strategy, summarizer_model } = policy;
  const notes = [];
  if (strategy.value === "summarize" && !summarizer_model.value) {
    notes.push({
      text: "“Summarize” has no model, so older turns are dropped instead.",
      field: "summarizer_model",
      remedy: "Choose a model",
    });
  }
  if (auto_compact.value && keep_turns.value !== null && step_turns.value < CACHE_FRIENDLY_STEP) {
    const often = step_turns.value === 1 ? "every turn" : `every ${step_turns.value} turns`;
    notes.push({
      text: `The cut moves ${often}, which defeats the provider’s prompt caching.`,
      field: "step_turns",
      remedy: "Cut more at once",
    });
  }
  return notes;
}

const percent = (fraction) => `${Number((fraction * 100).toFixed(4))}%`;

/** Why a value would not take effect beside the rest of the policy, if it would not. */
export function conflictOf({ compact_at }, name, value) {
  const isTooHigh = name === "compact_to" && value >= compact_at.value;
  return isTooHigh ? `It must be below “Compact at”, which is ${percent(compact_at.value)}.` : null;
}

/**
 * Describes the side effects of changing `fields`. `before` and `after` hold the policy and the summary sent.
 */
export function sideEffects(before, after, fields) {
  const notes = [];
  const { value } = after.policy.compact_to;
  if ("compact_at" in fields && !("compact_to" in fields) && value !== before.policy.compact_to.value)
    notes.push({ text: `“Compact down to” is now ${percent(value)}, as it must stay below “Compact at”.` });
  if (before.summary && before.summary !== after.summary) {
    notes.push({
      text: "That change set the summary aside, with any correction made to it. Changing back restores it.",
      summary: before.summary,
    });
  }
  return notes;
}

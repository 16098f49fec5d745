// With a smaller step, more than one request in five starts differently from the one before it.
const CACHE_FRIENDLY_STEP = 5;

/** What is worth saying about a policy, each with the field that mends it. */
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

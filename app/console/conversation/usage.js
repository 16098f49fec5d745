import { h, setChildren } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { spinner } from "../ui/states.js";

const LEVEL_WORDS = { warning: "filling up", critical: "nearly full" };

function wholePercent(percent) {
  return percent > 0 && percent < 1 ? "<1%" : `${Math.floor(percent)}%`;
}

function figures({ used_tokens, context_window, cached_tokens, compact_at_tokens, compact_at_turn }) {
  const size = context_window
    ? `${number(used_tokens)} of ${count(context_window, "token")}`
    : "The model’s window is unknown";
  const limits = [
    compact_at_tokens && `above ${number(compact_at_tokens)}`,
    compact_at_turn && `in turn ${number(compact_at_turn)}`,
  ].filter(Boolean);
  const nextCut = limits.length && `next cut ${limits.join(" or ")}`;
  return [size, cached_tokens && `${number(cached_tokens)} cached`, nextCut].filter(Boolean).join(" · ");
}

/** A headline and a detail. Every size in them is one that the upstream reported. */
function wording(usage) {
  const { state, used_tokens, percent, level } = usage;
  if (state === "closed")
    return ["An earlier chapter", "The client has compacted it, and no longer sends it"];
  if (state === "compacted") return ["Compacted", "Measured again at the next reply"];
  if (state === "summarizing") return ["Writing a summary…", percent === null ? "" : figures(usage)];
  if (used_tokens === null) return ["Not measured", "No reply has reported its size"];
  if (percent === null) return [count(used_tokens, "token"), figures(usage)];
  const fullness = percent > 100 ? "over the window" : percent === 100 ? "full" : LEVEL_WORDS[level];
  return [[`${wholePercent(percent)} used`, fullness].filter(Boolean).join(", "), figures(usage)];
}

export function usageStrip() {
  const words = h("p.usage-words", { role: "status" });
  const fill = h("div.usage-fill");
  const cutMark = h("span.usage-cut");
  const bar = h("div.usage-bar", null, fill, cutMark);
  const element = h("section.usage", { "aria-label": "Context usage" }, words, bar);
  let shown;

  function update(state) {
    const usage = state.past ? { state: "closed", percent: null } : state.usage;
    if (shown === JSON.stringify(usage)) return;
    shown = JSON.stringify(usage);
    const [headline, detail] = wording(usage);
    const filled = usage.percent === null ? null : Math.min(usage.percent, 100);
    setChildren(
      words,
      usage.state === "summarizing" && spinner(),
      h("strong", null, headline),
      h("span", null, detail),
    );
    element.dataset.state = usage.state;
    element.dataset.level = usage.level ?? "";
    fill.style.width = `${filled ?? 0}%`;
    cutMark.hidden = filled === null || !usage.compact_at_tokens;
    cutMark.style.left = `${(100 * usage.compact_at_tokens) / usage.context_window}%`;
    // A meter must have a value, so without a measurement the bar is only decoration.
    bar.role = filled === null ? null : "meter";
    bar.ariaLabel = filled === null ? null : "Share of the window in use";
    bar.ariaValueNow = filled;
  }

  return { element, update };
}

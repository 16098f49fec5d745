import { badge } from "../ui/controls.js";
import { openSheet } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, dollars, number } from "../ui/format.js";
import { table } from "../ui/table.js";
import { estimateNote, price, savingOf, spendingFigures } from "./figures.js";

const CAUSES = { cut: "A cut", client: "The client", time: "Time" };
const MOST_TURNS = 6;

/** A conversation's cost in a few words, or `null` before any request. */
export function costLine(cost) {
  if (!cost.requests) return null;
  if (cost.usd === null) return "Cost unknown";
  const saving = savingOf(cost);
  const spent = `${cost.unpriced_requests ? "At least " : ""}${dollars(cost.usd)}`;
  if (saving === null) return spent;
  return `${spent} · ${saving > 0 ? `saved about ${dollars(saving)}` : `about ${dollars(-saving)} more than uncut`}`;
}

const sum = (breaks, field) => breaks.reduce((total, each) => total + each[field], 0);

/** One row for each reason, the dearest in tokens first. */
function breaksView(all) {
  if (!all.length) return h("p.hint", null, "No request paid again for a prompt that was cached.");
  const reasons = [...Map.groupBy(all, ({ cause, detail }) => cause + detail).values()];
  const row = (breaks) => {
    const [{ cause, detail }] = breaks;
    const turns = [...new Set(breaks.map(({ turn }) => number(turn)))];
    const when = `${turns.length > 1 ? "turns" : "turn"} ${turns.length > MOST_TURNS ? `${turns[0]} to ${turns.at(-1)}` : turns.join(", ")}`;
    return [
      [
        h(
          "p",
          null,
          badge(CAUSES[cause], cause === "cut" && "accent"),
          ` ${count(breaks.length, "time")}, in ${when}`,
        ),
        h("p.hint", null, detail),
      ],
      number(sum(breaks, "lost_tokens")),
      price(breaks.every(({ usd }) => usd === null) ? null : sum(breaks, "usd")),
    ];
  };
  reasons.sort((one, other) => sum(other, "lost_tokens") - sum(one, "lost_tokens"));
  return table("figures", ["Cause", "Tokens", "Extra"], reasons.map(row));
}

export function openCost(routes) {
  openSheet("Cost", "cost", async () => {
    const cost = await routes.get("/cost");
    return [
      spendingFigures(cost),
      cost.summarizer_usd > 0 &&
        h("p", null, `Summaries took ${dollars(cost.summarizer_usd)} of what was spent.`),
      cost.usd_without_cutline !== null && estimateNote(),
      h("h3", null, "Why the cache broke"),
      breaksView(cost.cache_breaks),
    ];
  });
}

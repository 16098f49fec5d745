import { rest, workspacePath } from "../api.js";
import { notice } from "../ui/states.js";
import { badge } from "../ui/controls.js";
import { openSheet } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, dollars, number } from "../ui/format.js";
import { table } from "../ui/table.js";
import { estimateNote, savingOf, spendingFigures, spentOn } from "./figures.js";

const CAUSES = { cut: "A cut", client: "The client", time: "Time" };
const MOST_TURNS = 6;

/** A conversation's cost in a few words, with what it covers, or `null` before any request. */
export function costLine(cost, { chapters, subagents }) {
  if (!cost.requests) return null;
  if (cost.usd === null) return "Cost unknown";
  const saving = savingOf(cost);
  const covers = [chapters > 1 && " over all chapters", subagents > 0 && " without subagents"].filter(
    Boolean,
  );
  const spent = spentOn(cost) + covers.join(",");
  if (saving === null) return spent;
  return `${spent} · ${saving > 0 ? `saved about ${dollars(saving)}` : `about ${dollars(-saving)} more than uncut`}`;
}

/** What the conversation's own sums leave out. */
async function subagentsNote({ workspace, id }) {
  const query = { parent_id: id, include_costs: true, limit: 1000 };
  const { costs, next_cursor } = await rest(`${workspacePath(workspace)}/conversations`, { query });
  const all = Object.values(costs);
  const usd = all.every((each) => each.usd === null) ? null : sum(all, "usd");
  const total = spentOn({ usd, unpriced_requests: sum(all, "unpriced_requests") || next_cursor });
  const words = usd === null ? "for which no price is known" : `which cost ${total.toLowerCase()} more`;
  return all.length > 0 && notice(`These figures leave out its ${count(all.length, "subagent")}, ${words}.`);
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
      spentOn({
        usd: breaks.every(({ usd }) => usd === null) ? null : sum(breaks, "usd"),
        unpriced_requests: breaks.some(({ usd }) => usd === null),
      }),
    ];
  };
  reasons.sort((one, other) => sum(other, "lost_tokens") - sum(one, "lost_tokens"));
  return table("figures", ["Cause", "Tokens", "Extra"], reasons.map(row));
}

export function openCost(routes) {
  openSheet("Cost", "cost", async () => {
    const [cost, subagents] = await Promise.all([routes.get("/cost"), subagentsNote(routes)]);
    return [
      spendingFigures(cost),
      subagents,
      cost.summarizer_usd > 0 &&
        h("p", null, `Summaries took ${dollars(cost.summarizer_usd)} of what was spent.`),
      cost.usd_without_cutline !== null && estimateNote(),
      h("h3", null, "Why the cache broke"),
      breaksView(cost.cache_breaks),
    ];
  });
}

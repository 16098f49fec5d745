import { rest, workspacePath } from "../api.js";
import { notice } from "../ui/states.js";
import { badge } from "../ui/controls.js";
import { openSheet } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, dollars, number } from "../ui/format.js";
import { table } from "../ui/table.js";
import { estimateNote, pricedOnly, savingOf, spendingFigures, spentOn } from "./figures.js";

const CAUSES = { cut: "A cut", client: "The client", time: "Time" };
const MOST_TURNS = 6;
const MOST_SUBAGENTS = 200;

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
  return `${spent} · ${saving > 0 ? `saved about ${dollars(saving)}${pricedOnly(cost)}` : `about ${dollars(-saving)} more than uncut`}`;
}

/** The costs of a conversation's subagents, and of theirs. */
async function subagentCosts({ workspace, id }) {
  const found = new Map();
  const childrenOf = (parent_id) =>
    rest(`${workspacePath(workspace)}/conversations`, {
      query: { parent_id, include_costs: true, limit: MOST_SUBAGENTS },
    });
  let parents = [id];
  while (parents.length && found.size < MOST_SUBAGENTS) {
    const pages = await Promise.all(parents.map(childrenOf));
    const costs = pages.flatMap((page) => Object.entries(page.costs));
    parents = costs.map(([child]) => child).filter((child) => child !== id && !found.has(child));
    for (const [child, cost] of costs) if (child !== id) found.set(child, cost);
  }
  return { all: [...found.values()], hasMore: parents.length > 0 };
}

/** What the conversation's own sums leave out. */
async function subagentsNote(routes) {
  const { all, hasMore } = await subagentCosts(routes);
  const usd = all.every((each) => each.usd === null) ? null : sum(all, "usd");
  const total = spentOn({ usd, unpriced_requests: sum(all, "unpriced_requests") || hasMore });
  const words = usd === null ? "for which no price is known" : `which cost ${total.toLowerCase()} more`;
  const subagents = hasMore ? `${number(all.length)} or more subagents` : count(all.length, "subagent");
  return all.length > 0 && notice(`These figures leave out its ${subagents}, ${words}.`);
}

const sum = (breaks, field) => breaks.reduce((total, each) => total + each[field], 0);

/** One row for each reason, starting with the one that lost the most tokens. */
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

import { rest, workspacePath } from "../api.js";
import { setOptions } from "../routes.js";
import { option } from "../ui/controls.js";
import { h, reconcile, setChildren } from "../ui/dom.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { latestOnly, poll } from "../ui/tasks.js";
import { titleBar } from "../ui/title-bar.js";
import { estimateNote, spendingFigures } from "./figures.js";
import { dayPlot, groupPlot, MEASURES } from "./plots.js";

const POLL_MS = 30_000;
const DAY_MS = 86_400_000;
const PERIODS = [7, 30, 90];
const MOST_GROUPS = 25;
const GROUPS = {
  agent: { heading: "Agent", nameOf: ({ group }) => group },
  model: { heading: "Model", nameOf: ({ group }) => group ?? "Unknown" },
  project: { heading: "Project", nameOf: ({ group }) => group ?? "No project" },
  key: { heading: "Key", nameOf: ({ group, name }) => name ?? group ?? "No issued key" },
};

const lastDays = (length) =>
  Array.from({ length }, (_, at) =>
    new Date(Date.now() - (length - 1 - at) * DAY_MS).toISOString().slice(0, 10),
  );

const section = (title, ...content) =>
  h("section.stack", { "aria-label": title }, h("h2", null, title), content);

function reportView(days, reports) {
  const { total, data } = reports.day;
  if (!total.requests)
    return emptyState("chart", "Nothing spent", `No request was answered in the last ${days.length} days.`);
  const measure = total.usd === null ? MEASURES.tokens : MEASURES.dollars;
  const unpricedLast = total.unpriced_requests ? ". Any with no price come last" : "";
  const largest = total.usd === null ? "with the most tokens" : `dearest${unpricedLast}`;
  const groups = Object.entries(GROUPS)
    .filter(([by]) => by === "model" || reports[by].data.some(({ group }) => group))
    .map(([by, { heading, nameOf }]) =>
      section(
        `${measure.name} by ${by}`,
        groupPlot(heading, reports[by].data, nameOf, measure),
        reports[by].next_cursor && h("p.hint", null, `These are the ${MOST_GROUPS} ${largest}.`),
      ),
    );
  return h(
    "div.report",
    null,
    spendingFigures(total),
    section(`${measure.name} by day`, dayPlot(days, data, measure)),
    h("div.groups", null, groups),
    total.usd !== null && estimateNote(),
  );
}

/** What a workspace has spent, by day and by who spent it. */
export function spendPage({ access, workspace, signal }, options) {
  const choices = PERIODS.map((length) => option(length, `Last ${length} days`));
  const period = h("select.period", { "aria-label": "Period", onchange }, choices);
  const status = h("div");
  const body = h("div");
  const nextSignal = latestOnly();

  async function load(current) {
    const days = lastDays(Number(period.value));
    const report = async (by) => {
      const query = { by, since: days[0], limit: by === "day" ? days.length + 1 : MOST_GROUPS };
      return [by, await rest(`${workspacePath(workspace)}/report`, { query, signal: current })];
    };
    try {
      const reports = Object.fromEntries(await Promise.all(["day", ...Object.keys(GROUPS)].map(report)));
      setChildren(status);
      reconcile(body, [{ key: "report", state: [days, reports], build: () => reportView(days, reports) }]);
    } catch (error) {
      if (current.aborted) return;
      reconcile(body, []);
      setChildren(status, errorState("The report did not load", error, start));
    }
  }

  function start() {
    const current = AbortSignal.any([signal, nextSignal()]);
    reconcile(body, []);
    setChildren(status, loadingState("Loading the report"));
    poll(() => load(current), POLL_MS, current);
  }

  function onchange() {
    setOptions(workspace, { days: period.value });
    start();
  }

  period.value = PERIODS.includes(Number(options.days)) ? options.days : 30;
  document.title = "Spend · Cutline";
  start();
  const scope = [workspace, access.agent ?? "all agents", "days in UTC"].join(" · ");
  const bar = titleBar(workspace, [h("h1", null, "Spend"), h("p", null, scope)], period);
  return { element: h("div.view", null, bar, h("div.page", null, status, body)) };
}

import { h } from "../ui/dom.js";
import { count, dollars, number } from "../ui/format.js";
import { table } from "../ui/table.js";
import { spentOn } from "./figures.js";

/** What a plot measures: dollars, or tokens where no request has a price. */
export const MEASURES = {
  dollars: { name: "Spend", of: (row) => row.usd, uncut: (row) => row.usd_without_cutline, format: dollars },
  tokens: {
    name: "Tokens",
    of: (row) => row.prompt_tokens + row.completion_tokens,
    uncut: () => null,
    format: number,
  },
};

const dayName = (day) =>
  new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** Builds a bar. The content security policy refuses a style attribute, but allows `style.setProperty`. */
function bar(selector, fraction) {
  const element = h(selector);
  element.style.setProperty("--share", fraction);
  return element;
}

/** The next round number at or above `value`, so that half of it is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((times) => unit * times >= value);
}

/** A column for each of `days`. The report has no row for a day on which nothing was spent. */
export function dayPlot(days, rows, measure) {
  const byDay = new Map(rows.map((row) => [row.group, row]));
  const top = roundUp(Math.max(...rows.flatMap((row) => [measure.of(row), measure.uncut(row)])) || 1);

  function column(day) {
    const row = byDay.get(day);
    if (!row) return h("div.day", { title: `${dayName(day)}: no requests` });
    const [spent, uncut] = [measure.of(row), measure.uncut(row)];
    const isInDollars = measure === MEASURES.dollars;
    const amount = isInDollars ? spentOn(row).toLowerCase() : measure.format(spent);
    const estimate = uncut === null ? "" : `, about ${dollars(uncut)} without Cutline`;
    const words = `${dayName(day)}: ${amount} for ${count(row.requests, "request")}${estimate}`;
    return h(
      "div.day",
      {
        role: "img",
        "aria-label": words,
        title: words,
        tabindex: "0",
        onfocus: () => (reading.textContent = words),
      },
      spent !== null && bar("div.day-spent", spent / top),
      isInDollars && row.unpriced_requests > 0 && bar("div.day-unpriced", 1),
      uncut !== null && bar("div.day-uncut", uncut / top),
    );
  }

  const reading = h("span.reading");
  const labels = (selector, texts) =>
    h(
      selector,
      { "aria-hidden": "true" },
      texts.map((text) => h("span", null, text)),
    );
  return h(
    "figure.plot",
    null,
    labels("div.plot-scale", [top, top / 2, 0].map(measure.format)),
    h("div.plot-days", null, days.map(column)),
    labels("div.plot-dates", [days[0], days[days.length >> 1], days.at(-1)].map(dayName)),
    h(
      "figcaption",
      null,
      measure === MEASURES.dollars && [
        h("span.key.spent", null, "Spent"),
        h("span.key.uncut", null, "Without Cutline, estimated"),
        rows.some((row) => row.unpriced_requests) &&
          h("span.key.unpriced", null, "Has requests with no price"),
      ],
      reading,
    ),
  );
}

/** A row and a bar for each agent, model, project or key. */
export function groupPlot(heading, rows, nameOf, measure) {
  const top = Math.max(...rows.map(measure.of)) || 1;
  const cells = (row) => [
    [nameOf(row), bar("div.group-bar", measure.of(row) / top)],
    number(row.requests),
    measure === MEASURES.dollars ? spentOn(row) : number(measure.of(row)),
  ];
  return table("figures", [heading, "Requests", measure.name], rows.map(cells));
}

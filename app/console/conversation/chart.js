import { h, setChildren, svg } from "../ui/dom.js";
import { count, number } from "../ui/format.js";

const WIDTH = 216;
const HEIGHT = 36;
const MOST_BARS = 54;
const WIDEST_SLOT = 24;
const NARROW_SLOT = 8;
const HEADROOM = 5;
// With more requests than this in one turn, the conversation is an agent's run, and is drawn by request.
const REQUESTS_IN_A_SHORT_TURN = 8;

const AFTER_CUT = {
  manual: ", after a manual cut",
  automatic: ", after an automatic cut",
  client: ", after the client’s own compaction",
};

function cutBetween(before, exchange) {
  if (!before) return null;
  if (before.chapter !== exchange.chapter) return "client";
  const growth = (field) => exchange[field] - before[field];
  if (!((growth("hidden_turns") || growth("hidden_steps")) > 0 || growth("shortened_messages") > 0))
    return null;
  return exchange.compaction_id && exchange.compaction_id !== before.compaction_id ? "manual" : "automatic";
}

function pointsOf(exchanges) {
  return exchanges.map((exchange, index) => ({
    turn: exchange.turn,
    request: index + 1,
    tokens:
      exchange.prompt_tokens === null ? null : exchange.prompt_tokens + (exchange.completion_tokens ?? 0),
    cut: cutBetween(exchanges[index - 1], exchange),
  }));
}

const largest = (points) => points.reduce((most, { tokens }) => (tokens > most ? tokens : most), null);

/** A bar for each turn or request. Where there are too many, neighbours share one, as tall as the largest. */
function barsOf(points, unit) {
  const first = points[0][unit];
  const width = Math.ceil((points.at(-1)[unit] - first + 1) / MOST_BARS);
  const groups = Map.groupBy(points, (point) => Math.floor((point[unit] - first) / width));
  const title = unit === "turn" ? "Turn" : "Request";
  return [...groups.values()].map((group) => {
    const [from, to] = [group[0][unit], group.at(-1)[unit]].map(number);
    return {
      name: from === to ? `${title} ${from}` : `${title}s ${from} to ${to}`,
      tokens: largest(group),
      cut: (group.find(({ cut }) => cut === "client") ?? group.find(({ cut }) => cut))?.cut,
    };
  });
}

/** Among narrow bars an automatic cut has no line, as a long run has so many that they would hide the bars. */
function cutMark(kind, x, slot) {
  const line = kind !== "automatic" || slot > NARROW_SLOT ? `M${x} 3V${HEIGHT}` : "";
  return svg("path", { class: `chart-cut ${kind}`, d: `M${x - 2} 0h4l-2 3z${line}` });
}

function column({ name, tokens, cut }, x, slot, peak) {
  const height = Math.max(1, (tokens / peak) * (HEIGHT - HEADROOM));
  const size = tokens === null ? "not measured" : count(tokens, "token");
  return svg(
    "g",
    null,
    svg("title", null, `${name}: ${size}${AFTER_CUT[cut] ?? ""}`),
    svg("rect", { class: "chart-slot", x, width: slot, height: HEIGHT }),
    tokens !== null &&
      svg("rect", {
        class: "chart-bar",
        x: x + 0.5,
        y: HEIGHT - height,
        width: slot - Math.min(2, slot / 4),
        height,
        rx: 1,
      }),
    cut && cutMark(cut, x, slot),
  );
}

export function contextChart() {
  const element = h("figure.chart", { hidden: true });

  /** `exchanges` is oldest first: those of the earlier chapter that is open, or else of all chapters. */
  function update(exchanges, { conversation: { chapters }, usage, past }) {
    const isCompacted = !past && usage.state === "compacted";
    const spansChapters = !past && chapters > 1;
    const points = pointsOf(exchanges);
    const peak = largest(points);
    element.hidden = !peak;
    if (element.hidden) return;

    const isRun = points.some(({ turn }, index) => turn === points[index - REQUESTS_IN_A_SHORT_TURN]?.turn);
    const unit = isRun || spansChapters ? "request" : "turn";
    const bars = barsOf(points, unit);
    const slot = Math.min(WIDEST_SLOT, WIDTH / (bars.length + isCompacted));
    const cuts = count(points.filter(({ cut }) => cut && cut !== "client").length + isCompacted, "cut");
    const span = `${unit}s ${number(points[0][unit])} to ${number(points.at(-1)[unit])}`;
    const description = `Measured context size, ${span}: peak ${count(peak, "token")}, ${cuts}`;
    setChildren(
      element,
      svg(
        "svg",
        {
          viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": description,
        },
        bars.map((bar, index) => column(bar, index * slot, slot, peak)),
        isCompacted && cutMark("manual", bars.length * slot),
      ),
      h(
        "figcaption",
        null,
        h(
          "span",
          null,
          past ? `Chapter ${past.chapter}` : spansChapters ? "All chapters" : `Size by ${unit}`,
        ),
        h("span", null, `peak ${number(peak)} · ${cuts}`),
      ),
    );
  }

  return { element, update };
}

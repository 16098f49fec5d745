import { h, setChildren, svg } from "../ui/dom.js";
import { count, number } from "../ui/format.js";

const WIDTH = 216;
const HEIGHT = 36;
const MOST_TURNS = 54;
const WIDEST_SLOT = 24;
const HEADROOM = 5;

function cutBetween(before, exchange) {
  if (!before || exchange.hidden_turns <= before.hidden_turns) return null;
  return exchange.compaction_id && exchange.compaction_id !== before.compaction_id ? "manual" : "automatic";
}

/** One point for each turn, from its last exchange: a tool loop makes several. */
function pointsByTurn(exchanges) {
  const points = new Map();
  exchanges.forEach((exchange, index) => {
    const { turn, prompt_tokens, completion_tokens } = exchange;
    points.set(turn, {
      turn,
      tokens: prompt_tokens === null ? null : prompt_tokens + (completion_tokens ?? 0),
      cut: cutBetween(exchanges[index - 1], exchange) ?? points.get(turn)?.cut,
    });
  });
  return [...points.values()].slice(-MOST_TURNS);
}

function cutMark(kind, x) {
  return svg("path", { class: `chart-cut ${kind}`, d: `M${x - 2} 0h4l-2 3zM${x} 3V${HEIGHT}` });
}

function column({ turn, tokens, cut }, x, slot, peak) {
  const height = Math.max(1, (tokens / peak) * (HEIGHT - HEADROOM));
  const size = tokens === null ? "not measured" : count(tokens, "token");
  return svg(
    "g",
    null,
    svg(
      "title",
      null,
      `Turn ${number(turn)}: ${size}${cut ? `, after ${cut === "manual" ? "a" : "an"} ${cut} cut` : ""}`,
    ),
    svg("rect", { class: "chart-slot", x, width: slot, height: HEIGHT }),
    tokens !== null &&
      svg("rect", { class: "chart-bar", x: x + 1, y: HEIGHT - height, width: slot - 2, height, rx: 1 }),
    cut && cutMark(cut, x),
  );
}

export function contextChart() {
  const element = h("figure.chart", { hidden: true });

  /** `exchanges` is oldest first. `isCompacted` means that a manual cut came after the last of them. */
  function update(exchanges, isCompacted) {
    const points = pointsByTurn(exchanges);
    const peak = Math.max(0, ...points.map(({ tokens }) => tokens));
    element.hidden = peak === 0;
    if (element.hidden) return;

    const slot = Math.min(WIDEST_SLOT, WIDTH / (points.length + isCompacted));
    const cuts = count(points.filter(({ cut }) => cut).length + isCompacted, "cut");
    const span = `turns ${points[0].turn} to ${points.at(-1).turn}`;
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
        points.map((point, index) => column(point, index * slot, slot, peak)),
        isCompacted && cutMark("manual", points.length * slot),
      ),
      h(
        "figcaption",
        null,
        h("span", null, "Size by turn"),
        h("span", null, `peak ${number(peak)} · ${cuts}`),
      ),
    );
  }

  return { element, update };
}

import { rest } from "../api.js";
import { badge, button, iconButton, reported, searchBox } from "../ui/controls.js";
import { arrowKeys, h, setChildren } from "../ui/dom.js";
import { number, SPEAKERS } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";

const PAGE = 25;
const LEAD_CHARACTERS = 60;
const EXCERPT_CHARACTERS = 220;

/** The passage around the first of the query's words, with each of them marked. */
function excerpt(parts, q) {
  const text = parts.map((part) => part.text).join(" ");
  const words = q.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(${words.join("|")})`, "i");
  const start = Math.max(0, text.search(pattern) - LEAD_CHARACTERS);
  const end = start + EXCERPT_CHARACTERS;
  const pieces = text.slice(start, end).split(pattern);
  return [
    start > 0 && "…",
    pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece)),
    end < text.length && "…",
  ];
}

/** Searches the whole main branch on the server, so that it finds messages that were never loaded. */
export function messageSearch(path, { goTo, onClose }) {
  const box = searchBox("Search messages", search);
  const results = h("div.results");
  const nextSignal = latestOnly();
  const element = h(
    "section.message-search",
    { "aria-label": "Message search", hidden: true, onkeydown: ({ key }) => key === "Escape" && close() },
    h("div.search-bar", null, box.element, iconButton("close", "Close search", close)),
    results,
  );

  function close() {
    element.hidden = true;
    onClose();
  }

  function result({ position, turn, role, in_context, parts }, q) {
    const onclick = () => {
      close();
      goTo(position);
    };
    return h(
      "button.result-row",
      { type: "button", onclick },
      h(
        "span.result-source",
        null,
        `Turn ${number(turn)} · ${SPEAKERS[role]}`,
        !in_context && badge("Not sent"),
      ),
      h("span", null, excerpt(parts, q)),
    );
  }

  async function fetchRows(q, signal, cursor) {
    const page = await rest(`${path}/messages`, { query: { q, order: "desc", limit: PAGE, cursor }, signal });
    const showMore = reported(async () => {
      const rows = await fetchRows(q, signal, page.next_cursor);
      more.replaceWith(...rows);
      rows[0]?.focus();
    });
    const more = button("More results", showMore, { kind: "quiet.small.pager" });
    return [...page.data.map((message) => result(message, q)), ...(page.next_cursor ? [more] : [])];
  }

  async function search(q) {
    const signal = nextSignal();
    setChildren(results, q && loadingState("Searching"));
    if (!q) return;
    try {
      const rows = await fetchRows(q, signal);
      setChildren(
        results,
        rows.length ? rows : emptyState("search", "No matches", `No message holds “${q}”.`),
      );
    } catch (error) {
      if (!signal.aborted)
        setChildren(
          results,
          errorState("The search failed", error, () => search(q)),
        );
    }
  }

  function open() {
    element.hidden = false;
    box.input.focus();
    box.input.select();
  }

  arrowKeys(results, "button");
  return { element, open };
}

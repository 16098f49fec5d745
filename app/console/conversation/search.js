import { badge, button, iconButton, reported, searchBox } from "../ui/controls.js";
import { arrowKeys, h, setChildren } from "../ui/dom.js";
import { number, SPEAKERS } from "../ui/format.js";
import { marked, patternOf } from "../ui/marks.js";
import { emptyState, loadInto } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";

const PAGE = 25;

/** Searches every chapter on the server, so that it finds messages that were never loaded. */
export function messageSearch(routes, { goToMatch, onClose }) {
  const box = searchBox("Search messages", search);
  const results = h("div.results");
  const nextSignal = latestOnly();
  const element = h(
    "section.message-search",
    { "aria-label": "Message search", hidden: true, onkeydown: ({ key }) => key === "Escape" && close() },
    h("div.search-bar", null, box.element, iconButton("close", "Close search", close)),
    results,
  );

  let chapters = 1;
  let isStale = false;

  function close() {
    element.hidden = true;
    onClose();
  }

  function result(match, q) {
    const { chapter, turn, role, in_context, in_digest, excerpt, spellings } = match;
    const onclick = () => {
      close();
      goToMatch(match, q);
    };
    const source = [chapters > 1 && `Chapter ${chapter}`, `Turn ${number(turn)}`, SPEAKERS[role]];
    return h(
      "button.result-row",
      { type: "button", onclick },
      h(
        "span.result-source",
        null,
        source.filter(Boolean).join(" · "),
        !in_context && badge(in_digest ? "Sent only in the digest" : "Not sent"),
      ),
      h("span", null, marked(excerpt, patternOf(spellings))),
    );
  }

  async function fetchRows(q, signal, cursor) {
    const page = await routes.get("/matches", { q, limit: PAGE, cursor }, { signal });
    const showMore = reported("No more results loaded", async () => {
      const rows = await fetchRows(q, signal, page.next_cursor);
      more.replaceWith(...rows);
      rows[0]?.focus();
    });
    const more = button("More results", showMore, { kind: "quiet.small.pager" });
    return [...page.data.map((match) => result(match, q)), ...(page.next_cursor ? [more] : [])];
  }

  function search(q) {
    const signal = nextSignal();
    const build = async () => {
      const rows = await fetchRows(q, signal);
      return rows.length ? rows : emptyState("search", "No matches", `No message holds “${q}”.`);
    };
    isStale = false;
    if (q) loadInto(results, "results", build, signal);
    else setChildren(results);
  }

  function open() {
    element.hidden = false;
    box.input.focus();
    box.input.select();
    if (isStale) search(box.input.value.trim());
  }

  function update({ conversation }) {
    ({ chapters } = conversation);
    isStale = true;
  }

  arrowKeys(results, "button");
  return { element, open, update };
}

import { rest, restList, workspacePath } from "../api.js";
import { conversationLink } from "../routes.js";
import { badge, button, reported } from "../ui/controls.js";
import { arrowKeys, h, reconcile, setChildren } from "../ui/dom.js";
import { ago, clientName, lengthOf, time } from "../ui/format.js";
import { marked, patternOf } from "../ui/marks.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { latestOnly, queue } from "../ui/tasks.js";

const PAGE = 40;

function row(conversation, { href, age, isCurrent, match }) {
  const { id, title, agent, client, project, parent_id, updated_at } = conversation;
  const source = client && agent === "default" ? clientName(client) : agent;
  return h(
    "li",
    null,
    h(
      "a",
      { href, "aria-current": isCurrent && "page" },
      h("span.row-title", { dir: "auto" }, title || id),
      time(updated_at, age),
      h(
        "span.row-detail",
        null,
        parent_id && badge("Subagent"),
        [source, project, lengthOf(conversation)].filter(Boolean).join(" · "),
      ),
      match && h("span.row-excerpt", null, marked(match.excerpt, patternOf(match.spellings))),
    ),
  );
}

function emptyList({ workspace, q, ...narrowing }) {
  const isNarrowed = Object.values(narrowing).some(Boolean);
  const where = `in the workspace “${workspace}”${isNarrowed ? ", under these filters," : ""}`;
  if (q) return emptyState("search", "No matches", `No conversation ${where} holds “${q}”.`);
  if (isNarrowed)
    return emptyState("search", "No matches", `No conversation in “${workspace}” fits these filters.`);
  return emptyState("chat", "No conversations yet", "They appear here as they pass through Cutline.");
}

/** The conversations that fit a filter. A refresh reads every row that is shown again, so none goes stale. */
export function conversationList() {
  const caption = h("p.hint.list-caption", { role: "status" });
  const rows = h("ul");
  const status = h("div");
  const more = button("Show more", reported("No more loaded", loadMore), {
    kind: "quiet.small",
    hidden: true,
  });
  const nextSignal = latestOnly();
  let inOrder, filter, signal, currentId, wanted;
  let list = null;
  // A search's matches, by conversation and the time of its last change.
  let matches;

  const versionOf = ({ id, updated_at, redactions }) => `${id} ${updated_at} ${redactions}`;

  function draw() {
    const items = (list?.items ?? []).map((conversation) => {
      const { workspace, id, updated_at } = conversation;
      const match = matches.get(versionOf(conversation));
      const place = match && { chapter: match.chapter, message: match.position, find: filter.q };
      const shown = {
        href: conversationLink(workspace, id, place),
        age: ago(updated_at),
        isCurrent: id === currentId,
        match,
      };
      return { key: id, state: [conversation, shown], build: () => row(conversation, shown) };
    });
    reconcile(rows, items);
    more.hidden = !list?.hasMore;
    const found = `${items.length}${list?.hasMore ? "+" : ""} found in the workspace “${filter.workspace}”`;
    const words = filter.q && items.length ? found : "";
    if (caption.textContent !== words) caption.textContent = words;
  }

  async function findMatches(conversations, known, { workspace, q }, options) {
    const missing = conversations.filter((each) => !known.has(versionOf(each)));
    for (let at = 0; at < missing.length; at += PAGE) {
      const page = missing.slice(at, at + PAGE);
      const query = { q, conversation: page.map(({ id }) => id) };
      const { data } = await rest(`${workspacePath(workspace)}/matches`, { ...options, query });
      for (const each of page)
        known.set(
          versionOf(each),
          data.find((match) => match.conversation_id === each.id),
        );
    }
  }

  async function load() {
    const [asked, known, mine] = [filter, matches, signal];
    const { workspace, ...query } = asked;
    try {
      const found = await restList(`${workspacePath(workspace)}/conversations`, {
        most: wanted,
        query,
        signal: mine,
      });
      if (asked.q) await findMatches(found.items, known, asked, { signal: mine });
      mine.throwIfAborted();
      list = found;
      if (found.items.length || !status.querySelector(".empty"))
        setChildren(status, !found.items.length && h("div.empty", null, emptyList(asked)));
      draw();
    } catch (error) {
      if (mine.aborted) return;
      if (list) throw error;
      if (status.querySelector("[role=alert] p")?.textContent !== error.message)
        setChildren(
          status,
          errorState("The list did not load", error, () => setFilter(filter)),
        );
    }
  }

  const refresh = () => inOrder(load);

  function loadMore() {
    wanted = list.items.length + PAGE;
    return refresh();
  }

  function setFilter(next) {
    [filter, signal, inOrder] = [next, nextSignal(), queue()];
    [list, matches, wanted] = [null, new Map(), PAGE];
    setChildren(status, loadingState("Loading conversations"));
    draw();
    refresh();
  }

  function setCurrent(id) {
    currentId = id;
    if (filter) draw();
  }

  arrowKeys(rows, "a");
  const element = h(
    "nav.conversations",
    { "aria-label": "Conversations", tabindex: "-1" },
    caption,
    rows,
    status,
    more,
  );
  return { element, setFilter, setCurrent, refresh };
}

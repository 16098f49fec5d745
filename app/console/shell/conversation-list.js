import { rest, workspacePath } from "../api.js";
import { conversationLink } from "../routes.js";
import { button, reported } from "../ui/controls.js";
import { arrowKeys, h, reconcile, setChildren } from "../ui/dom.js";
import { ago, count, time } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";

const PAGE = 40;

function row({ workspace, id, title, agent, turns, updated_at }, age, isCurrent) {
  return h(
    "li",
    null,
    h(
      "a",
      { href: conversationLink(workspace, id), "aria-current": isCurrent && "page" },
      h("span.row-title", null, title || id),
      time(updated_at, age),
      h("span.row-detail", null, `${agent} · ${count(turns, "turn")}`),
    ),
  );
}

export function conversationList() {
  const rows = h("ul");
  const status = h("div");
  const more = button("Show more", reported(loadMore), { kind: "quiet.small", hidden: true });
  const nextSignal = latestOnly();
  let filter, signal, currentId, cursor;
  let conversations = null;
  let isPaged = false;

  function fetchPage(after) {
    const { workspace, ...query } = filter;
    return rest(`${workspacePath(workspace)}/conversations`, {
      query: { ...query, limit: PAGE, cursor: after },
      signal,
    });
  }

  function draw() {
    const items = (conversations ?? []).map((conversation) => {
      const state = [conversation, ago(conversation.updated_at), conversation.id === currentId];
      return { key: conversation.id, state, build: () => row(...state) };
    });
    reconcile(rows, items);
    more.hidden = !conversations || !cursor;
  }

  function show(all) {
    const seen = new Set();
    conversations = all.filter(({ id }) => !seen.has(id) && seen.add(id));
    const empty = filter.q
      ? emptyState("search", "No matches", `No conversation holds “${filter.q}”.`)
      : emptyState("chat", "No conversations yet", "They appear here as they pass through Cutline.");
    setChildren(status, !conversations.length && empty);
    draw();
  }

  /** Only the first page is asked for again. Rows that "Show more" added stay below it. */
  async function load() {
    const mine = signal;
    try {
      const page = await fetchPage();
      const oldest = page.data.at(-1)?.updated_at;
      isPaged &&= Boolean(page.next_cursor);
      if (!isPaged) cursor = page.next_cursor;
      const older = isPaged
        ? conversations.filter((old) => new Date(old.updated_at) <= new Date(oldest))
        : [];
      show([...page.data, ...older]);
    } catch (error) {
      if (mine.aborted || conversations?.length || status.querySelector("[role=alert]")) return;
      setChildren(status, errorState("The list did not load", error, load));
    }
  }

  async function loadMore() {
    const page = await fetchPage(cursor);
    cursor = page.next_cursor;
    isPaged = true;
    show([...conversations, ...page.data]);
  }

  function setFilter(next) {
    filter = next;
    signal = nextSignal();
    conversations = null;
    isPaged = false;
    setChildren(status, loadingState("Loading conversations"));
    draw();
    load();
  }

  function setCurrent(id) {
    currentId = id;
    draw();
  }

  /** A search is not repeated by polling, as it costs the server far more than a listing. */
  async function refresh({ deletedId } = {}) {
    if (deletedId && conversations) show(conversations.filter(({ id }) => id !== deletedId));
    if (!filter.q) await load();
  }

  arrowKeys(rows, "a");
  const element = h("nav.conversations", { "aria-label": "Conversations" }, rows, status, more);
  return { element, setFilter, setCurrent, refresh };
}

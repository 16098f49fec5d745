import { ConversationRoutes } from "../api.js";
import { composer } from "../chat/composer.js";
import { tourGuide } from "../chat/tour.js";
import { conversationLink, setOptions } from "../routes.js";
import { toast } from "../ui/toast.js";
import { transcript, wholeNumber } from "../transcript/transcript.js";
import { h, setChildren } from "../ui/dom.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { poll, queue } from "../ui/tasks.js";
import { titleBar } from "../ui/title-bar.js";
import { conversationActions } from "./actions.js";
import { contextChart } from "./chart.js";
import { exchangeLog } from "./exchanges.js";
import { conversationFacts } from "./facts.js";
import { conversationHeader } from "./header.js";
import { summaryProblems } from "./problems.js";
import { messageSearch } from "./search.js";
import { usageStrip } from "./usage.js";

const POLL_MS = 1500;

async function fetchState(routes) {
  const [conversation, context, usage, compactions] = await Promise.all([
    routes.get(""),
    routes.get("/context", { include_messages: false }),
    routes.get("/usage"),
    routes.get("/compactions", { limit: 1 }),
  ]);
  return { conversation, context, usage, compaction: compactions.data[0] ?? null };
}

/** An earlier chapter's extent. It may begin past position 0, as what it repeats stays in the one before it. */
async function fetchChapter(routes, chapter) {
  const edge = async (order) => (await routes.get("/messages", { chapter, order, limit: 1 })).data[0];
  const [first, last] = await Promise.all([edge("asc"), edge("desc")]);
  return { chapter, start: first?.position ?? 0, total: (last?.position ?? -1) + 1, turns: last?.turn ?? 0 };
}

function failureState(id, error, retry) {
  if (error.status === 404)
    return emptyState(
      "search",
      "No such conversation",
      `“${id}” is not in this workspace. It may have been deleted.`,
    );
  if (error.status === 403) return emptyState("key", "Your key does not reach this", error.message);
  return errorState("The conversation did not load", error, retry);
}

/** One conversation, kept current by polling four small resources. The rest is read only when those change. */
export function conversationView(page, id, options) {
  const { access, workspace, signal } = page;
  const routes = new ConversationRoutes(workspace, id, signal);
  const inOrder = queue();
  // If this fails, the next poll does the same work and names the failure.
  const refresh = () => inOrder(() => load({ force: true })).catch(() => {});

  const actions = conversationActions(page, routes, refresh);
  const messages = transcript(routes, options, actions);
  const search = messageSearch(routes, { ...messages, onClose: () => header.searchButton.focus() });
  const header = conversationHeader(workspace, actions, { ...messages, openSearch: search.open });
  const usage = usageStrip();
  const chart = contextChart();
  const readExchanges = exchangeLog(routes);
  const facts = conversationFacts(routes);
  const problems = summaryProblems(routes, actions);
  const tour = access.demo && tourGuide();
  let state = null;
  const box = composer(page, id, {
    target: () => state && { ...state.conversation, contextWindow: state.usage.context_window },
    isReady: () => state !== null,
    showPending: messages.showPending,
    onReply: refresh,
    onStored: page.onChange,
  });
  const gauges = h("div.gauges", null, usage.element, chart.element, facts.element);
  const content = h(
    "div.view.unready",
    null,
    [header.element, gauges, problems.element, search.element, messages.element],
    tour && tour.element,
  );
  const cover = h("div.view.cover", null, loadingState("Loading the conversation"));
  const element = h("div.view", null, h("div.layers", null, content, cover), box.element);
  let isCurrent = false;
  let failure = null;

  async function show(next) {
    const isFirst = state === null;
    content.hidden = false;
    routes.api = next.conversation.api;
    // These take their room before the messages are placed.
    for (const part of [header, problems, search, tour]) if (part) part.update(next);
    usage.update(next);
    await messages.update(next);
    // The list is polled less often, and should not disagree with the conversation beside it.
    if (!isFirst && next.conversation.updated_at !== state.conversation.updated_at) page.onChange();
    state = next;
    actions.update(state);
    if (isFirst) box.startWith(state.conversation.model);
    content.classList.remove("unready");
    cover.hidden = true;
    box.element.hidden = Boolean(state.past) && !box.hasText();
  }

  /** When the client compacts, a reader stays in their chapter. Either way, they are told. */
  function noteNewChapter({ chapters }) {
    if (!state || state.past || chapters <= state.conversation.chapters) return;
    const closed = state.conversation.chapters;
    const stays = !messages.isFollowing();
    options.chapter = stays ? String(closed) : undefined;
    setOptions(workspace, { chapter: options.chapter, ...(!stays && { message: null }) });
    if (!stays) delete options.message;
    const other = stays ? chapters : closed;
    const action = h(
      "a.button.link",
      { href: conversationLink(workspace, id, { chapter: other }) },
      `Read chapter ${other}`,
    );
    const notice = toast(`The client compacted its history, and began chapter ${chapters}.`, { action });
    signal.addEventListener("abort", () => notice.remove());
  }

  async function pastChapter({ chapters }) {
    const chapter = wholeNumber(options.chapter);
    if (!chapter || chapter >= chapters) return null;
    return state?.past?.chapter === chapter ? state.past : fetchChapter(routes, chapter);
  }

  function showFailure(error) {
    state = null;
    content.classList.add("unready");
    content.hidden = true;
    cover.hidden = false;
    if (failure !== error.message)
      setChildren(cover, titleBar(workspace, h("h1", null, id)), failureState(id, error, refresh));
    // What was typed stays in reach, even if its conversation is gone.
    box.element.hidden = !box.hasText();
    failure = error.message;
  }

  async function load({ force }) {
    try {
      const next = await fetchState(routes);
      // While a reply streams it is drawn as pending; reading it from the history too would show it twice.
      if (!force && state && box.isSending()) return;
      noteNewChapter(next.conversation);
      next.past = await pastChapter(next.conversation);
      if (force || !isCurrent || JSON.stringify(next) !== JSON.stringify(state)) await show(next);
      isCurrent = true;
    } catch (error) {
      isCurrent = false;
      if (state && error.status !== 404) throw error;
      if (!signal.aborted) showFailure(error);
    }
  }

  // The chart and the facts read the whole conversation, so the messages never wait for them.
  let charted = null;
  async function loadTotals() {
    await inOrder(() => null);
    const shown = state;
    if (!shown) return;
    if (shown !== charted) chart.update(await readExchanges(shown), shown);
    await facts.update(shown);
    charted = shown;
  }

  function focus() {
    box.element.hidden = false;
    box.focus();
  }

  box.element.hidden = true;
  poll(() => inOrder(() => load({ force: false })), POLL_MS, signal);
  poll(loadTotals, POLL_MS, signal);
  return { element, refresh, routes, state: () => state, focus };
}

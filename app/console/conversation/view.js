import { ConversationRoutes } from "../api.js";
import { composer } from "../chat/composer.js";
import { tourGuide } from "../chat/tour.js";
import { transcript } from "../transcript/transcript.js";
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
  const facts = conversationFacts(routes, options.chapter);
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
    usage.update(next.usage);
    await messages.update(next);
    // The list is polled less often, and should not disagree with the conversation beside it.
    if (!isFirst && next.conversation.updated_at !== state.conversation.updated_at) page.onChange();
    state = next;
    actions.update(state);
    if (isFirst) box.startWith(state.conversation.model);
    content.classList.remove("unready");
    cover.hidden = true;
    box.element.hidden = Number(options.chapter) < state.conversation.chapters;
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
    if (shown !== charted) chart.update(await readExchanges(), shown.usage.state === "compacted");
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

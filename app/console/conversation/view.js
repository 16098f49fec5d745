import { conversationPath, rest } from "../api.js";
import { composer } from "../chat/composer.js";
import { h, setChildren } from "../ui/dom.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { poll, queue } from "../ui/tasks.js";
import { conversationActions } from "./actions.js";
import { contextChart } from "./chart.js";
import { conversationHeader, titleBar } from "./header.js";
import { messageSearch } from "./search.js";
import { transcript } from "./transcript.js";
import { usageStrip } from "./usage.js";

const POLL_MS = 1500;
const CHART_EXCHANGES = 100;

/** One conversation, kept current by polling three small resources. Messages are read only when those change. */
export function conversationView(page, id) {
  const { workspace, signal } = page;
  const path = conversationPath(workspace, id);
  const inOrder = queue();
  const refresh = () => inOrder(() => load({ force: true }));

  const actions = conversationActions(page, path, refresh);
  const messages = transcript(path, signal, actions);
  const search = messageSearch(path, { goTo: messages.goTo, onClose: () => header.searchButton.focus() });
  const header = conversationHeader(workspace, actions, {
    openSearch: search.open,
    goToCut: messages.goToCut,
  });
  const usage = usageStrip();
  const chart = contextChart();
  const banner = h("p.banner", { role: "alert" });
  const box = composer(page, {
    target: () => ({ ...state.conversation, contextWindow: state.usage.context_window }),
    showPending: messages.showPending,
    onReply: refresh,
  });
  const element = h("div.view", null, loadingState("Loading the conversation"));
  let state = null;
  let failure = null;
  let wantsFocus = false;

  async function fetchState() {
    const [conversation, context, measured] = await Promise.all([
      rest(path, { signal }),
      rest(`${path}/context`, { query: { include_messages: false }, signal }),
      rest(`${path}/usage`, { signal }),
    ]);
    return { conversation, context, usage: measured };
  }

  async function show(next) {
    const query = { order: "desc", limit: CHART_EXCHANGES };
    const [exchanges] = await Promise.all([
      rest(`${path}/exchanges`, { query, signal }),
      messages.update(next.conversation, next.context.boundary),
    ]);
    const isFirst = state === null;
    // The list is polled less often, and should not disagree with the conversation beside it.
    if (!isFirst && next.conversation.updated_at !== state.conversation.updated_at) page.onChange();
    state = next;
    header.update(state);
    usage.update(state.usage);
    chart.update(exchanges.data.reverse(), state.usage.state === "compacted");
    actions.update(state);
    if (!isFirst) return;

    const gauges = h("div.gauges", null, usage.element, chart.element);
    setChildren(element, header.element, gauges, banner, search.element, messages.element, box.element);
    box.model.set(state.conversation.model);
    if (wantsFocus) box.focus();
  }

  function showFailure(error) {
    if (state && error.status !== 404) {
      banner.textContent = `${error.message} Trying again…`;
    } else if (failure !== error.message) {
      state = null;
      const body =
        error.status === 404
          ? emptyState(
              "search",
              "No such conversation",
              `“${id}” is not in this workspace. It may have been deleted.`,
            )
          : errorState("The conversation did not load", error, refresh);
      setChildren(element, titleBar(workspace, h("h1", null, id)), body);
    }
    failure = error.message;
  }

  async function load({ force }) {
    // While a reply streams it is drawn as pending; reading it from the history too would show it twice.
    if (!force && box.isSending()) return;
    try {
      const next = await fetchState();
      if (force || failure || JSON.stringify(next) !== JSON.stringify(state)) await show(next);
      banner.textContent = "";
      failure = null;
    } catch (error) {
      if (!signal.aborted) showFailure(error);
    }
  }

  poll(() => inOrder(() => load({ force: false })), POLL_MS, signal);
  return { element, refresh, conversation: () => state?.conversation, focus: () => (wantsFocus = true) };
}

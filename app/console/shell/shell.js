import { newConversation } from "../chat/new-conversation.js";
import { conversationView } from "../conversation/view.js";
import { currentRoute } from "../routes.js";
import { openSettings } from "../settings/dialog.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { latestOnly } from "../ui/tasks.js";
import { home } from "./home.js";
import { sidebar } from "./sidebar.js";

/** The frame: the sidebar, and beside it the view that the address names. */
export function shell(access) {
  const main = h("main.main", { tabindex: "-1" });
  const nextSignal = latestOnly();
  const side = sidebar(access, showSettings);
  const skip = button("Skip to the conversation", () => main.focus(), { kind: "skip" });
  const element = h("div.shell", null, skip, side.element, main);
  let workspace;
  let view;

  function showSettings() {
    const conversation = view.conversation?.();
    const agent = conversation?.agent ?? side.agent();
    openSettings({ access, workspace, agent, conversation, onChange: () => view.refresh?.() });
  }

  function show() {
    const route = currentRoute();
    workspace = route.workspace ?? access.workspace ?? "default";
    document.title = "Cutline";
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    side.show(workspace, route.id);

    const page = { access, workspace, signal: nextSignal(), onChange: side.refresh, showSettings };
    if (route.id) view = conversationView(page, route.id);
    else if (route.isNew) view = newConversation(page, side.agent());
    else view = home(page);

    const hadFocus = main.contains(document.activeElement);
    element.dataset.pane = route.id || route.isNew ? "main" : "list";
    main.replaceChildren(view.element);
    if (hadFocus || route.isNew) view.focus?.();
  }

  addEventListener("hashchange", show);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
    if (event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    side.focusSearch();
  });
  show();
  return element;
}

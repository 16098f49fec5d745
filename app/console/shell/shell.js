import { newConversation } from "../chat/new-conversation.js";
import { conversationView } from "../conversation/view.js";
import { spendPage } from "../money/spend.js";
import { currentRoute, workspaceLink } from "../routes.js";
import { openSettings } from "../settings/dialog.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { failureBanner } from "../ui/failures.js";
import { emptyState } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";
import { home } from "./home.js";
import { sidebar } from "./sidebar.js";
import { signOut } from "./sign-in.js";

function outOfReach(own, asked) {
  const words = `This link is to the workspace “${asked}”, and your key is for “${own}”.`;
  const back = h("a.button.primary", { href: workspaceLink(own) }, `Back to “${own}”`);
  const ways = h(
    "div.buttons",
    null,
    back,
    button("Use another key", () => signOut(location.hash)),
  );
  return { element: emptyState("key", "Your key does not reach this", words, ways) };
}

/** The frame: the sidebar, and beside it the view that the address names. */
export function shell(access) {
  const main = h("main.main", { tabindex: "-1" });
  const nextSignal = latestOnly();
  const side = sidebar(access, showSettings);
  const skip = button("Skip to the conversation", () => main.focus(), { kind: "skip" });
  const element = h("div.shell", null, skip, failureBanner, side.element, main);
  let workspace;
  let view;

  function showSettings() {
    const conversation = view.state?.()?.conversation;
    const agent = conversation?.agent ?? side.agent();
    openSettings({ access, workspace, agent, conversation, view: conversation && view });
  }

  function viewOf(route, page) {
    if (route.workspace && route.workspace !== workspace) return outOfReach(workspace, route.workspace);
    if (route.id) return conversationView(page, route.id, route.options);
    if (route.page === "new") return newConversation(page, side.agent());
    return route.page === "spend" ? spendPage(page, route.options) : home(page);
  }

  function show() {
    const route = currentRoute();
    workspace = access.workspace ?? route.workspace ?? "default";
    const isOwn = (route.workspace ?? workspace) === workspace;
    const wasTyping = main.contains(document.activeElement) && document.activeElement.matches("textarea");
    document.title = "Cutline";
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    side.show(workspace, isOwn && route.id);

    view = viewOf(route, { access, workspace, signal: nextSignal(), onChange: side.refresh, showSettings });
    element.dataset.pane = route.id || route.page || !isOwn ? "main" : "list";
    main.replaceChildren(view.element);
    if (wasTyping || route.page === "new") view.focus?.();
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

import { credentials } from "../credentials.js";
import { newConversationLink, workspaceLink } from "../routes.js";
import { openKeys } from "../settings/keys.js";
import { badge, button, iconButton, searchBox } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { poll } from "../ui/tasks.js";
import { conversationList } from "./conversation-list.js";
import { scopePicker } from "./scope-picker.js";
import { themeButton } from "./theme.js";

const POLL_MS = 4000;

function signOut() {
  credentials.key = null;
  location.replace("/");
}

export function sidebar(access, showSettings) {
  const list = conversationList();
  const scope = scopePicker(access, filter);
  const search = searchBox("Search conversations", filter);
  const brand = h(
    "a.brand",
    null,
    h("img", { src: "/console/icon.svg", alt: "", width: 24, height: 24 }),
    "Cutline",
  );
  const start = h("a.button.small", { "aria-label": "New conversation" }, icon("plus"), "New");
  let workspace;

  const element = h(
    "aside.sidebar",
    { "aria-label": "Browse" },
    h("header", null, brand, access.demo && badge("Demo", "warning"), start),
    scope.element,
    search.element,
    list.element,
    h(
      "footer",
      null,
      button("Settings", showSettings, { kind: "quiet", symbol: "settings" }),
      access.authentication &&
        access.role === "admin" &&
        button("Keys", () => openKeys(workspace), { kind: "quiet", symbol: "key" }),
      h("span.spacer"),
      themeButton(),
      access.authentication && iconButton("signOut", "Sign out", signOut),
    ),
  );

  function filter() {
    list.setFilter({ workspace, agent: scope.agent(), q: search.input.value.trim() });
  }

  const refresh = (change) => Promise.all([list.refresh(change), scope.refresh()]);

  function show(nextWorkspace, id) {
    list.setCurrent(id);
    if (nextWorkspace === workspace) return;
    workspace = nextWorkspace;
    brand.href = workspaceLink(workspace);
    start.href = newConversationLink(workspace);
    search.input.value = "";
    scope.setWorkspace(workspace).then((names) => {
      // Where the address names no workspace, one that exists is better than an empty default.
      if (!location.hash && names.length && !names.includes(workspace))
        location.replace(workspaceLink(names[0]));
    });
    filter();
  }

  setTimeout(() => poll(refresh, POLL_MS), POLL_MS);
  return { element, show, refresh, agent: scope.agent, focusSearch: () => search.input.focus() };
}

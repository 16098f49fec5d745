import { currentRoute, newConversationLink, setOptions, spendLink, workspaceLink } from "../routes.js";
import { openKeys } from "../settings/keys.js";
import { badge, button, iconButton, searchBox } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { poll } from "../ui/tasks.js";
import { conversationList } from "./conversation-list.js";
import { scopePicker } from "./scope-picker.js";
import { signOut } from "./sign-in.js";
import { themeButton } from "./theme.js";

const POLL_MS = 4000;

/** The list and what narrows it. The address holds the filters, and the controls follow it. */
export function sidebar(access, showSettings) {
  const list = conversationList();
  const scope = scopePicker(access, narrow);
  const search = searchBox("Search conversations", (q) => narrow({ q }));
  const brand = h(
    "a.brand",
    null,
    h("img", { src: "/console/icon.svg", alt: "", width: 24, height: 24 }),
    "Cutline",
  );
  const start = h("a.button.small", { "aria-label": "New conversation" }, icon("plus"), "New");
  const spend = h("a.button.quiet", null, icon("chart"), "Spend");
  let workspace;
  let shown;

  const element = h(
    "aside.sidebar",
    { "aria-label": "Browse", tabindex: "-1" },
    h("header", null, brand, access.demo && badge("Demo", "warning"), start),
    scope.element,
    search.element,
    list.element,
    h(
      "footer",
      null,
      spend,
      button("Settings", showSettings, { kind: "quiet", symbol: "settings" }),
      h("span.spacer"),
      access.authentication &&
        access.role === "admin" &&
        iconButton("key", "Keys", () => openKeys(workspace)),
      themeButton(),
      access.authentication && iconButton("signOut", "Sign out", () => signOut()),
    ),
  );

  function narrow(changes) {
    setOptions(workspace, changes);
    followAddress();
  }

  function followAddress() {
    const { filters, page } = currentRoute();
    brand.href = workspaceLink(workspace);
    start.href = newConversationLink(workspace);
    spend.href = spendLink(workspace);
    spend.ariaCurrent = page === "spend" ? "page" : null;
    if (shown === JSON.stringify([workspace, filters])) return;
    shown = JSON.stringify([workspace, filters]);
    if (search.input.value.trim() !== filters.q) search.input.value = filters.q;
    scope.show(workspace, filters);
    list.setFilter({ workspace, ...filters });
  }

  async function refreshScope() {
    const names = await scope.refresh();
    // Where the address names no workspace, one that exists is better than an empty default.
    if (!location.hash && names.length && !names.includes(workspace))
      location.replace(workspaceLink(names[0]));
  }

  const refreshAll = () => Promise.all([list.refresh(), refreshScope()]);
  // The poll does the same work within seconds, and names any failure.
  const quietly = (task) => () => task().catch(() => {});

  function show(nextWorkspace, id) {
    const hasMoved = nextWorkspace !== workspace;
    workspace = nextWorkspace;
    followAddress();
    list.setCurrent(id);
    if (hasMoved) quietly(refreshScope)();
  }

  setTimeout(() => poll(refreshAll, POLL_MS), POLL_MS);
  return {
    element,
    show,
    refresh: quietly(refreshAll),
    agent: scope.agent,
    focusSearch: () => search.input.focus(),
  };
}

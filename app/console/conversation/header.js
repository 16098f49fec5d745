import { workspaceLink } from "../routes.js";
import { button, iconButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { API_NAMES, count } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { menu, menuItem } from "../ui/menu.js";
import { ACTIONS, WAITING } from "./compact-dialog.js";

/** The bar at the top of a view. Its way back shows only where the list is off the screen. */
export function titleBar(workspace, heading, ...controls) {
  const back = h(
    "a.button.quiet.square.back",
    { href: workspaceLink(workspace), "aria-label": "All conversations" },
    icon("back"),
  );
  return h("header.title-bar", null, back, h("div.heading", null, heading), controls);
}

export function conversationHeader(workspace, actions, { openSearch, goToCut }) {
  const title = h("h1");
  const detail = h("p");
  const cutName = h("span");
  const waiting = h("small", null, WAITING);
  const cutItem = menuItem(actions.compact, icon("cut"), cutName, waiting);
  const cutLink = button(h("span", null, "Go to the cut"), goToCut, {
    kind: "quiet.to-cut",
    symbol: "cut",
    title: "Go to the cut",
  });
  const searchButton = iconButton("search", "Search this conversation", openSearch);
  const element = titleBar(
    workspace,
    [title, detail],
    cutLink,
    searchButton,
    menu("Conversation actions", [
      cutItem,
      menuItem(actions.showSettings, icon("settings"), "Conversation settings"),
      menuItem(actions.exportFile, icon("download"), "Export as JSON"),
      h("hr"),
      menuItem(actions.askToDelete, icon("trash"), "Delete conversation"),
    ]),
  );

  function update({ conversation, context, usage }) {
    const { id, agent, api, turns } = conversation;
    title.textContent = conversation.title || id;
    detail.textContent = [agent, API_NAMES[api], count(turns, "turn"), id].join(" · ");
    document.title = `${title.textContent} · Cutline`;
    cutLink.hidden = !context.boundary;
    cutName.textContent = ACTIONS[context.action].name;
    waiting.hidden = usage.state !== "summarizing";
    cutItem.ariaDisabled = String(!waiting.hidden);
  }

  return { element, update, searchButton };
}

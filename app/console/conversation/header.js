import { hidesAnything } from "../transcript/divider.js";
import { button, iconButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { API_NAMES, clientName, count } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { menu, menuItem } from "../ui/menu.js";
import { titleBar } from "../ui/title-bar.js";
import { ACTIONS, WAITING } from "./compact-dialog.js";

export function conversationHeader(workspace, actions, { openSearch, goToCut, goToFirst }) {
  const title = h("h1", { dir: "auto" });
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
      menuItem(goToFirst, icon("up"), "Go to the first message"),
      menuItem(actions.askForTitle, icon("edit"), "Rename"),
      menuItem(actions.exportFile, icon("download"), "Export as JSON"),
      h("hr"),
      menuItem(actions.askToRedact, icon("edit"), "Redact a text"),
      menuItem(actions.askToDelete, icon("trash"), "Delete conversation"),
    ]),
  );

  function update({ conversation, context, usage }) {
    const { id, agent, api, turns, client, project } = conversation;
    title.textContent = conversation.title || id;
    detail.textContent = [clientName(client), project, agent, API_NAMES[api], count(turns, "turn"), id]
      .filter(Boolean)
      .join(" · ");
    document.title = `${title.textContent} · Cutline`;
    cutLink.hidden = !hidesAnything(context.boundary);
    cutName.textContent = ACTIONS[context.action].name;
    waiting.hidden = usage.state !== "summarizing";
    cutItem.ariaDisabled = String(!waiting.hidden);
  }

  return { element, update, searchButton };
}

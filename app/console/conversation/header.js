import { hidesAnything } from "../transcript/divider.js";
import { button, iconButton, labelled } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { API_NAMES, clientName, count, lengthOf } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { menu, menuItem } from "../ui/menu.js";
import { titleBar } from "../ui/title-bar.js";
import { ACTIONS, WAITING } from "./compact-dialog.js";

export function conversationHeader(workspace, actions, { openSearch, goToCut, goToFirst, findPlace, goTo }) {
  const title = h("h1", { dir: "auto" });
  const detail = h("p");
  const cutName = h("span");
  const whyNot = h("small");
  const cutItem = menuItem(actions.compact, icon("cut"), cutName, whyNot);
  let turns;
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
      menuItem(askForPlace, icon("result"), "Go to a turn or step"),
      menuItem(actions.askForTitle, icon("edit"), "Rename"),
      menuItem(actions.exportFile, icon("download"), "Export as JSON"),
      h("hr"),
      menuItem(actions.askToRedact, icon("edit"), "Redact a text"),
      menuItem(actions.askToDelete, icon("trash"), "Delete conversation"),
    ]),
  );

  function askForPlace() {
    const whole = { type: "number", min: 1, step: 1 };
    const turn = h("input", { ...whole, required: true, value: turns });
    const step = h("input", { ...whole, placeholder: "Optional" });
    const { dialog } = ask({
      title: "Go to a turn or step",
      fields: h("div.pair", null, labelled("Turn", turn), labelled("Step", step)),
      confirm: "Go",
      async onConfirm() {
        const position = await findPlace({ turn: turn.valueAsNumber, step: step.valueAsNumber || null });
        // Closing a dialog moves the focus, which must end on the message.
        dialog.close();
        goTo(position);
      },
    });
    turn.select();
  }

  function update({ conversation, context, usage, past }) {
    const { id, agent, api, client, project, user } = conversation;
    ({ turns } = past ?? conversation);
    const length = past ? `${count(turns, "turn")} in chapter ${past.chapter}` : lengthOf(conversation);
    title.textContent = conversation.title || id;
    detail.textContent = [
      clientName(client),
      project,
      agent,
      user && `user ${user}`,
      API_NAMES[api],
      length,
      id,
    ]
      .filter(Boolean)
      .join(" · ");
    document.title = `${title.textContent} · Cutline`;
    cutLink.hidden = Boolean(past) || !hidesAnything(context.boundary);
    cutName.textContent = ACTIONS[context.action].name;
    whyNot.textContent = past ? "Only the current chapter can be cut" : WAITING;
    whyNot.hidden = !past && usage.state !== "summarizing";
    cutItem.ariaDisabled = String(!whyNot.hidden);
  }

  return { element, update, searchButton };
}

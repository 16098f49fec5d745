import { NAME_INPUT } from "../api.js";
import { remember, remembered } from "../memory.js";
import { conversationLink } from "../routes.js";
import { labelled, option } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { API_NAMES } from "../ui/format.js";
import { titleBar } from "../ui/title-bar.js";
import { composer } from "./composer.js";
import { randomName } from "./outbox.js";
import { tourOutline } from "./tour.js";

/** A conversation exists once its first reply is stored. Until then it is only an id that the tab remembers. */
export function newConversation(page, chosenAgent) {
  const { access, workspace } = page;
  const idKey = `new ${workspace}`;
  const id = remembered(idKey) ?? randomName();
  remember(idKey, id);
  const agent = h("input", {
    ...NAME_INPUT,
    value: chosenAgent || "default",
    disabled: Boolean(access.agent),
  });
  const api = h(
    "select",
    null,
    Object.entries(API_NAMES).map((choice) => option(...choice)),
  );
  const column = h(
    "div.column",
    null,
    h(
      "div.setup",
      null,
      h("h2", null, access.demo ? "Watch a policy work" : "Chat through the proxy"),
      access.demo
        ? tourOutline()
        : h("p", null, "It follows the agent’s policy, like any other client’s conversation."),
      h("div.scope", null, labelled("Agent", agent), labelled("API", api)),
    ),
  );
  const box = composer(page, id, {
    target: () => ({ workspace, id, agent: agent.validity.valid ? agent.value : "", api: api.value }),
    isReady: () => agent.reportValidity(),
    showPending: (pending) => column.append(pending),
    onReply: () => location.replace(conversationLink(workspace, id)),
    onStored() {
      remember(idKey, null);
      page.onChange();
    },
    // Among a provider's many models the first is as likely to be for images or embeddings as for chat.
    onModels(names) {
      if (!box.model.value() && (access.demo || names.length === 1)) box.model.set(names[0]);
    },
  });
  box.model.load();

  const bar = titleBar(workspace, [h("h1", null, "New conversation"), h("p", null, workspace)]);
  return {
    element: h("div.view", null, bar, h("div.transcript.first-exchange", null, column), box.element),
    focus: box.focus,
  };
}

import { NAME_INPUT } from "../api.js";
import { remember, remembered } from "../memory.js";
import { conversationLink } from "../routes.js";
import { labelled, option } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { API_NAMES } from "../ui/format.js";
import { titleBar } from "../ui/title-bar.js";
import { composer } from "./composer.js";
import { outboxOf, randomName } from "./outbox.js";
import { tourOutline } from "./tour.js";

/** Names the outbox of the newest first message that is unsent, or else a fresh one. One under way is not reused. */
function draftName(workspace) {
  const key = `new ${workspace}`;
  const isUsed = ({ draft, sending }) => draft || sending;
  const names = (remembered(key) ?? []).filter((name) => isUsed(outboxOf(workspace, name)));
  const name = names.findLast((each) => !outboxOf(workspace, each).sending) ?? randomName();
  remember(key, [...new Set([...names, name])]);
  return name;
}

/** A conversation exists once its first reply is stored. Until then it is only a draft that the tab remembers. */
export function newConversation(page, chosenAgent) {
  const { access, workspace } = page;
  const name = draftName(workspace);
  const outbox = outboxOf(workspace, name);
  const agent = h("input", {
    ...NAME_INPUT,
    value: outbox.choices.agent ?? (chosenAgent || "default"),
    disabled: Boolean(access.agent),
  });
  const api = h(
    "select",
    null,
    Object.entries(API_NAMES).map((choice) => option(...choice)),
  );
  api.value = outbox.choices.api ?? "chat";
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
  const box = composer(page, name, {
    target: () => ({ workspace, agent: agent.validity.valid ? agent.value : "", api: api.value }),
    isReady: () => agent.reportValidity(),
    showPending: (pending) => column.append(pending),
    onReply: (id) => location.replace(conversationLink(workspace, id)),
    onStored: page.onChange,
    // Among a provider's many models the first is as likely to be for images or embeddings as for chat.
    onModels(names) {
      if (!box.model.value() && (access.demo || names.length === 1)) box.model.set(names[0]);
    },
  });
  box.model.load();

  const bar = titleBar(workspace, [h("h1", null, "New conversation"), h("p", null, workspace)]);
  const oninput = () => outbox.choose({ agent: agent.value, api: api.value });
  return {
    element: h("div.view", { oninput }, bar, h("div.transcript.first-exchange", null, column), box.element),
    focus: box.focus,
  };
}

import { NAME_INPUT } from "../api.js";
import { titleBar } from "../conversation/header.js";
import { conversationLink } from "../routes.js";
import { labelled, option } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { API_NAMES } from "../ui/format.js";
import { composer } from "./composer.js";

const TOUR = [
  ["Send a few messages.", "The demo model replies with what it was sent."],
  ["Set “Turns to keep” to 2 in Settings.", "A divider shows where the model’s context now begins."],
  ["Pin a turn, or clear the context from the ⋯ menu.", "Then undo it. The history stays whole."],
  [
    "Choose “Summarize”, with the model demo-summarizer.",
    "The summary appears at the divider, where you can correct it.",
  ],
];

function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `console-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function tour() {
  const steps = TOUR.map(([step, result]) => h("li", null, h("strong", null, step), h("span", null, result)));
  return h("ol.tour", { "aria-label": "A tour of the demo" }, steps);
}

/** A conversation exists once its first reply is stored. Until then it is only an id on this page. */
export function newConversation(page, chosenAgent) {
  const { access, workspace } = page;
  const id = newId();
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
        ? tour()
        : h("p", null, "It follows the agent’s policy, like any other client’s conversation."),
      h("div.scope", null, labelled("Agent", agent), labelled("API", api)),
    ),
  );
  const box = composer(page, {
    target: () => ({ workspace, id, agent: agent.value, api: api.value }),
    isReady: () => agent.reportValidity(),
    showPending: (pending) => column.append(pending),
    onReply: () => {
      location.replace(conversationLink(workspace, id));
      page.onChange();
    },
  });

  // Among a provider's many models the first is as likely to be for images or embeddings as for chat.
  box.model.load().then((names) => {
    if (!box.model.value() && (access.demo || names.length === 1)) box.model.set(names[0]);
  });

  const bar = titleBar(workspace, [h("h1", null, "New conversation"), h("p", null, workspace)]);
  return {
    element: h("div.view", null, bar, h("div.transcript", null, column), box.element),
    focus: box.focus,
  };
}

import { badge } from "../ui/controls.js";
import { disclosure, glimpse, partTitle } from "../ui/disclosure.js";
import { h } from "../ui/dom.js";
import { formattedText } from "../ui/formatted.js";
import { icon } from "../ui/icons.js";
import { typedText } from "../ui/text.js";
import { argumentsLine, argumentsView } from "./arguments.js";
import { attachmentsIn, resultIn } from "./stored-form.js";

// Agents' clients put whole files and tool outputs in the user's role.
const USER_PREVIEW_CHARACTERS = 1500;

export const userText = (text) => typedText(text, "div.typed", USER_PREVIEW_CHARACTERS);

/** Only an image that the message itself holds is drawn. A remote one is named, and never fetched. */
function attachmentView({ kind = "Attachment", name, image, isRemote } = {}) {
  const words = `${[kind, name].filter(Boolean).join(": ")}${isRemote ? " (not fetched)" : ""}`;
  const line = h("p.media", null, icon(kind === "Image" ? "media" : "file"), h("span", null, words));
  if (!image) return line;
  const picture = h("img.attachment", { src: image, alt: words, onerror: () => picture.replaceWith(line) });
  return picture;
}

const callId = (id) => id && h("p.hint.call-id", null, `Call ${id}`);

function callView({ name, text, call_id }) {
  const heading = [
    h("span.visually-hidden", null, "Tool call"),
    h("code.part-title", null, name),
    glimpse(argumentsLine(text)),
  ];
  return disclosure("call", "tool", heading, () => [argumentsView(text), callId(call_id)]);
}

function resultView({ text, call_id }, message, toolName) {
  const { isError, attachments } = resultIn(message, call_id);
  const heading = [
    partTitle(isError ? "Tool error" : "Tool result"),
    toolName && badge(toolName),
    glimpse(text),
  ];
  const body = () => [
    text ? typedText(text) : h("p.hint", null, "No output."),
    attachments.map(attachmentView),
    callId(call_id),
  ];
  return disclosure(isError ? "result.failed" : "result", isError ? "warning" : "result", heading, body);
}

function asideView(kind, symbol, title, text) {
  const body = () => (text ? typedText(text) : h("p.hint", null, "Nothing readable."));
  return disclosure(kind, symbol, [partTitle(title), glimpse(text)], body);
}

/** A message's parts. `trees` holds the formatted replies, and `toolNames` the tool of each call's id. */
export function partViews({ role, parts, message, user_words, mid_turn_words }, trees, toolNames) {
  const attachments = attachmentsIn(message);
  const views = {
    text({ text }) {
      if (role === "assistant") return formattedText(text, trees.get(text));
      if (role !== "tool") return userText(text);
      // Beside a result, the user's own text is among `mid_turn_words`.
      return user_words !== null && asideView("other", "more", "Text from the client", text);
    },
    media: () => attachmentView(attachments.shift()),
    call: callView,
    result: (part) => resultView(part, message, toolNames.get(part.call_id)),
    reasoning: ({ text }) => asideView("reasoning", "thought", "Reasoning", text),
    other: ({ text }) => asideView("other", "more", "Other content", text),
  };
  if (!parts.length) return h("p.hint", null, "An empty message");
  const said = (words) =>
    h("div.mid-turn", null, h("p.hint", null, "The user, in mid-turn"), userText(words));
  return [parts.map((part) => views[part.kind](part)), mid_turn_words.map(said)];
}

const WRITTEN = {
  call: ({ name, text }) => `${name}(${text})`,
  media: ({ text }) => `[${text}]`,
};

/** All that a message holds, as text. Its reasoning is left out, unless it has nothing else. */
export function textOf({ parts }) {
  const said = parts.filter(({ kind }) => kind !== "reasoning");
  return (said.length ? said : parts).map((part) => WRITTEN[part.kind]?.(part) ?? part.text).join("\n");
}

import { badge, button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { count, number, SPEAKERS, time } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { plainText, richText } from "../ui/text.js";

const GLIMPSE_CHARACTERS = 160;

/** The body is built when first opened, as most never are. */
function disclosure(kind, symbol, heading, buildBody) {
  const element = h(`details.part.${kind}`, null, h("summary", null, icon(symbol), heading));
  element.addEventListener("toggle", () => element.append(h("div.part-body", null, buildBody())), {
    once: true,
  });
  return element;
}

function textDisclosure(kind, symbol, title, { name, text, call_id }) {
  const heading = [
    h("span.part-title", null, title),
    name && h("code", null, name),
    h("span.glimpse", null, text.slice(0, GLIMPSE_CHARACTERS)),
  ];
  const body = () => [
    plainText(text || "Nothing readable."),
    call_id && h("p.hint", null, `Call ${call_id}`),
  ];
  return disclosure(kind, symbol, heading, body);
}

const PARTS = {
  text: ({ text }) => richText(text),
  media: ({ text }) => h("p.media", null, icon("media"), `Attachment: ${text || "media"}`),
  call: (part) => textDisclosure("call", "tool", "Tool call", part),
  result: (part) => textDisclosure("result", "result", "Tool result", part),
  reasoning: (part) => textDisclosure("reasoning", "thought", "Reasoning", part),
  other: (part) => textDisclosure("other", "more", "Other content", part),
};

function shortenedForm(parts) {
  const heading = [
    h("span.part-title", null, "Shortened"),
    h("span.glimpse", null, "What the model gets instead"),
  ];
  return disclosure("shortened", "cut", heading, () => parts.map(({ text }) => plainText(text)));
}

function recalledList(recalled, goTo) {
  const quote = ({ position, turn, speaker, text }) =>
    h(
      "blockquote",
      null,
      button(`Turn ${number(turn)} · ${SPEAKERS[speaker] ?? speaker}`, () => goTo(position), {
        kind: "link",
      }),
      plainText(text),
    );
  const heading = h("span.part-title", null, `Recalled ${count(recalled.length, "earlier message")}`);
  return disclosure("recalled", "recall", heading, () => recalled.map(quote));
}

export function messageFrame(role, attributes, ...content) {
  return h(`article.message.${role}`, { "aria-label": SPEAKERS[role], ...attributes }, content);
}

export function messageView({ position, role, parts, sent_parts, recalled }, goTo) {
  return messageFrame(
    role,
    { "data-position": position, tabindex: "-1" },
    role === "system" && badge("System"),
    recalled.length > 0 && recalledList(recalled, goTo),
    parts.length ? parts.map((part) => PARTS[part.kind](part)) : h("p.hint", null, "An empty message"),
    sent_parts && shortenedForm(sent_parts),
  );
}

function standing({ turn, in_context, pinned }, boundary) {
  if (!in_context) return badge("Not sent");
  if (!boundary?.kept_turns.includes(turn)) return null;
  return badge(pinned ? "Still sent: pinned" : "Still sent: opening turn", "accent");
}

/** The line that opens a turn: its number, whether it is sent, and its pin. */
export function turnHeading(message, boundary, setPin) {
  const { turn, pinned, created_at } = message;
  const clock = new Date(created_at).toLocaleTimeString(undefined, { timeStyle: "short" });
  return h(
    "div.turn",
    { "data-turn": turn },
    h("h2", null, `Turn ${number(turn)}`),
    standing(message, boundary),
    h("span.spacer"),
    time(created_at, clock),
    button(pinned ? "Pinned" : "Pin", () => setPin(message, !pinned), {
      kind: "quiet.small",
      symbol: "pin",
      "aria-label": `Pin turn ${turn}`,
      "aria-pressed": String(pinned),
      title: "A pinned turn is always sent, word for word",
    }),
  );
}

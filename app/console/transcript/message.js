import { badge, button, iconButton } from "../ui/controls.js";
import { copy, copyIconButton } from "../ui/copy.js";
import { disclosure, glimpse, partTitle, unfold } from "../ui/disclosure.js";
import { h, reconcile, setChildren } from "../ui/dom.js";
import { count, number, SPEAKERS } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { markWithin } from "../ui/marks.js";
import { codeBlock, typedText } from "../ui/text.js";
import { argumentsView } from "./arguments.js";
import { keptAs } from "./landmarks.js";
import { partViews, textOf } from "./parts.js";

const updaters = new WeakMap();

function sentForm({ sent_parts, standing }) {
  const heading = standing
    ? [partTitle("Sent in part"), glimpse("What the model still gets of it")]
    : [partTitle("Shortened"), glimpse("What the model gets instead")];
  const view = ({ kind, text }) => (kind === "call" ? argumentsView(text) : typedText(text));
  return disclosure("shortened", "cut", heading, () => sent_parts.map(view));
}

function recalledList(recalled, goTo) {
  const quote = ({ position, turn, speaker, text }) =>
    h(
      "blockquote",
      null,
      button(`Turn ${number(turn)} · ${SPEAKERS[speaker] ?? speaker}`, () => goTo(position), {
        kind: "link",
      }),
      typedText(text),
    );
  const heading = partTitle(`Recalled ${count(recalled.length, "earlier message")}`);
  return disclosure("recalled", "recall", heading, () => recalled.map(quote));
}

/** Why a message stands apart from its turn, if it does. */
function standingBadge({ role, standing, kept_as, pin_scope, in_context, turn_state }) {
  if (pin_scope === "message")
    return in_context ? badge("Pinned message", "accent") : badge("Pinned, but not sent", "warning");
  const reasons = kept_as.filter((kind) => kind !== "pin");
  if (standing) return badge(`Still sent: ${keptAs(reasons, role)}`, "accent");
  return !in_context && turn_state.sent === "part" && badge("Not sent");
}

function rawForm(message) {
  const text = textOf(message);
  return [text && codeBlock(text, "Text"), codeBlock(JSON.stringify(message.message, null, 2), "JSON")];
}

export function messageFrame(role, attributes, ...content) {
  return h(`article.message.${role}`, { "aria-label": SPEAKERS[role], ...attributes }, content);
}

/** A stored message. It is built once, and `updateMessage` changes only what a cut can change. */
export function messageView(initial, { trees, toolNames, goTo, linkTo, setPin }) {
  const { position, role, recalled } = initial;
  const body = h("div.stack", null, partViews(initial, trees, toolNames));
  const raw = h("div.stack.raw", { hidden: true });
  const notes = h("div.stack");
  const small = { kind: "quiet.square.small" };
  const rawButton = iconButton("code", "Show raw", toggleRaw, { ...small, "aria-pressed": "false" });
  const pinButton = setPin && iconButton("pin", "Pin this message alone", togglePin, small);
  const link = h(
    "a.button.quiet.square.small",
    { href: linkTo(initial), "aria-label": "Copy link", title: "Copy link", onclick: copyLink },
    icon("link"),
  );
  const element = messageFrame(
    role,
    { "data-position": position, tabindex: "-1" },
    role === "system" && badge("System"),
    recalled.length > 0 && recalledList(recalled, goTo),
    body,
    raw,
    notes,
    h(
      "div.message-tools",
      null,
      copyIconButton("Copy message", () => textOf(initial)),
      rawButton,
      link,
      pinButton,
    ),
  );
  let message;

  function toggleRaw() {
    [body.hidden, raw.hidden] = [raw.hidden, body.hidden];
    setChildren(raw, !raw.hidden && rawForm(message));
    rawButton.ariaPressed = String(!raw.hidden);
  }

  function togglePin() {
    setPin(message, message.pin_scope !== "message", "message");
  }

  function copyLink(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    copy(link.href, link);
  }

  function update(next) {
    message = next;
    const mark = standingBadge(message);
    const items = [
      mark && { key: mark.textContent, build: () => mark },
      message.thinking_left_out && { key: "thinking", build: () => badge("Sent without its thinking") },
      message.sent_parts && { key: "sent", state: message.sent_parts, build: () => sentForm(message) },
    ];
    reconcile(notes, items.filter(Boolean));
    element.classList.toggle("unsent", !message.in_context);
    if (!pinButton) return;
    pinButton.ariaPressed = String(message.pin_scope === "message");
    // The turn's pin already keeps this message, and pinning the message could replace that pin.
    pinButton.hidden = message.pin_scope === "turn";
  }

  updaters.set(element, update);
  update(initial);
  return element;
}

export const updateMessage = (element, message) => updaters.get(element)(message);

/** Unfolds the parts of a drawn message that hold a match, marks the matches, and returns the first mark. */
export function markMessage(element, pattern) {
  const body = element.querySelector(":scope > .stack");
  const closed = [...body.querySelectorAll("details:not([open])")];
  closed.forEach(unfold);
  body.querySelectorAll(".show-all").forEach((more) => more.click());
  const mark = markWithin(body, pattern);
  for (const part of closed) part.open = Boolean(part.querySelector("mark"));
  return mark;
}

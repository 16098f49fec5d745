// The lines between messages: a turn's heading, a fold, and the ends of a chapter.

import { badge, button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { count, number, time } from "../ui/format.js";

/** What a turn's heading says: whether it is pinned, and the words and tone of a badge for what is sent. */
export function turnState(messages, boundary) {
  const [{ turn }] = messages;
  const pinned = messages.some(({ pin_scope }) => pin_scope === "turn");

  function sent() {
    if (!boundary || turn > boundary.first_sent_turn) return null;
    if (turn === boundary.first_sent_turn)
      return boundary.hidden_steps ? [`${count(boundary.hidden_steps, "step")} not sent`] : null;
    if (boundary.kept_turns.includes(turn))
      return [pinned ? "Still sent: pinned" : "Still sent: opening turn", "accent"];
    if (pinned) return ["Pinned, but not sent: no room", "warning"];
    if (messages.some(({ in_context }) => in_context)) return ["Sent only in part"];
    return messages.some(({ in_digest }) => in_digest) ? ["Sent only in the digest"] : ["Not sent"];
  }

  return { pinned, sent: sent() };
}

/** The line that opens a turn: its number, whether it is sent, and its pin. */
export function turnHeading(message, { pinned, sent }, setPin) {
  const { turn, created_at } = message;
  const clock = new Date(created_at).toLocaleTimeString(undefined, { timeStyle: "short" });
  return h(
    "div.turn",
    { "data-turn": turn },
    h("h2", null, `Turn ${number(turn)}`),
    sent && badge(...sent),
    h("span.spacer"),
    time(created_at, clock),
    setPin &&
      button(pinned ? "Pinned" : "Pin", () => setPin(message, !pinned, "turn"), {
        kind: "quiet.small",
        symbol: "pin",
        "aria-label": `Pin turn ${turn}`,
        "aria-pressed": String(pinned),
        title: "A pinned turn is sent word for word, as long as the request fits",
      }),
  );
}

export function foldLine(fold, toggle) {
  const { firstStep, lastStep, isOpen, isSent, start } = fold;
  const label = `${isOpen ? "Fold" : "Show"} ${count(lastStep - firstStep + 1, "step")}`;
  return h(
    "div.fold",
    { "data-fold": start },
    button(label, () => toggle(fold), { kind: "small", symbol: "fold", "aria-expanded": String(isOpen) }),
    h("span.hint", null, `Steps ${number(firstStep)} to ${number(lastStep)}`),
    !isSent && badge("Not sent"),
  );
}

export function chapterLine(words, href, linkWords) {
  return h("p.chapter", null, h("span", null, words), h("a", { href }, linkWords));
}

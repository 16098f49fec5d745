// The lines between messages: a turn's heading, a step's number, a fold, and the ends of a chapter.

import { badge, button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { count, number, time } from "../ui/format.js";

const KEPT_AS = {
  pin: "pinned",
  opening: "opening turn",
  previous_reply: "previous exchange",
  working_state: "working state",
  task: "the task",
};

/** The words for why something above the divider is sent, given the server's reasons. */
export function keptAs(kinds, role) {
  const words = role === "assistant" ? "goes with the user’s words" : "the user’s words";
  const reasons = { ...KEPT_AS, user_words: words };
  return kinds.map((kind) => reasons[kind]).find(Boolean) ?? "standing context";
}

function turnBadge({ sent, kept_as, pinned, unsent_steps }) {
  if (kept_as) return badge(`Still sent: ${keptAs([kept_as])}`, "accent");
  if (unsent_steps) return badge(`${count(unsent_steps, "step")} not sent`);
  const words = { part: "Sent only in part", digest: "Sent only in the digest", none: "Not sent" }[sent];
  return words && (pinned ? badge(`Pinned, but ${words.toLowerCase()}`, "warning") : badge(words));
}

/** The line that opens a turn: its number, whether it is sent, and its pin. */
export function turnHeading({ turn, turn_state, created_at }, isPast, setPinned) {
  const { pinned } = turn_state;
  const clock = new Date(created_at).toLocaleTimeString(undefined, { timeStyle: "short" });
  return h(
    "div.turn",
    { "data-turn": turn },
    h("h2", null, `Turn ${number(turn)}`),
    !isPast && turnBadge(turn_state),
    h("span.spacer"),
    time(created_at, clock),
    setPinned &&
      button(pinned ? "Pinned" : "Pin", () => setPinned(!pinned), {
        kind: "quiet.small",
        symbol: "pin",
        "aria-label": `Pin turn ${turn}`,
        "aria-pressed": String(pinned),
        title: "A pinned turn is sent word for word, as long as the request fits",
      }),
  );
}

export const stepLine = ({ step }) => h("p.step", null, `Step ${number(step)}`);

function foldBadges({ isSent, isAboveCut, shortened, logged }) {
  if (isSent)
    return [
      isAboveCut && badge("Still sent", "accent"),
      shortened > 0 && badge(`${number(shortened)} shortened`),
    ];
  return [badge("Not sent"), logged > 0 && badge(`${number(logged)} in the work log`)];
}

export function foldLine(fold, toggle) {
  const { firstStep, lastStep, isOpen, isPast, start } = fold;
  const label = `${isOpen ? "Fold" : "Show"} ${count(lastStep - firstStep + 1, "step")}`;
  return h(
    "div.fold",
    { "data-fold": start },
    button(label, () => toggle(fold), { kind: "small", symbol: "fold", "aria-expanded": String(isOpen) }),
    h("span.hint", null, `Steps ${number(firstStep)} to ${number(lastStep)}`),
    !isPast && foldBadges(fold),
  );
}

export function chapterLine(words, href, linkWords) {
  return h("p.chapter", null, h("span", null, words), h("a", { href }, linkWords));
}

import { chapterLine, foldLine, stepLine, turnHeading } from "./landmarks.js";
import { messageView, updateMessage } from "./message.js";

// The order of what shares a position.
const RANK = { chapter: 0, divider: 1, turn: 2, fold: 3, step: 4, message: 5 };

/** A message's id stays the same when a text in it is redacted, and its node must not. */
const redactionsIn = ({ parts }) => parts.reduce((sum, { text }) => sum + text.split("[redacted]").length, 0);

function messageItems(range, { isPast }, handlers) {
  const toolNames = new Map();
  const turns = Map.groupBy(range.messages, ({ turn }) => turn);
  return range.messages.flatMap((message) => {
    const { id, position, turn, turn_state, pin_scope, in_context, standing, kept_as, sent_parts } = message;
    for (const { kind, call_id, name } of message.parts) if (kind === "call") toolNames.set(call_id, name);
    // A run may use one id for many calls.
    const ownNames = new Map(message.parts.map(({ call_id }) => [call_id, toolNames.get(call_id)]));
    const held = turns.get(turn);
    // A message has one pin, so the turn's pin goes on one that is not pinned by itself.
    const holder = message === held[0] && (held.find((each) => each.pin_scope !== "message") ?? message);
    const heading = holder && {
      kind: "turn",
      name: turn,
      position,
      state: [id, holder.id, turn_state, isPast],
      build: () =>
        turnHeading(message, isPast, handlers.setPin && ((to) => handlers.setPin(holder, to, "turn"))),
    };
    const step = message.starts_step &&
      turn_state.steps > 1 && { kind: "step", name: id, position, build: () => stepLine(message) };
    const body = {
      kind: "message",
      name: `${id} ${redactionsIn(message)} ${isPast}`,
      position,
      state: [
        in_context,
        standing,
        kept_as,
        pin_scope,
        sent_parts,
        turn_state.sent,
        message.thinking_left_out,
      ],
      build: () => messageView(message, { ...handlers, trees: range.trees, toolNames: ownNames }),
      update: (node) => updateMessage(node, message),
    };
    return [heading, step, body];
  });
}

function foldItems({ folds }, { isPast }, toggleFold) {
  return folds.all.map((each) => {
    const fold = { ...each, isOpen: folds.opened.has(each.turn), isPast };
    return {
      kind: "fold",
      name: fold.start,
      position: fold.start,
      state: fold,
      build: () => foldLine(fold, toggleFold),
    };
  });
}

function chapterItems(range, { chapter, chapters }, linkToChapter) {
  const line = (position, other, words) => ({
    kind: "chapter",
    name: other,
    position,
    build: () => chapterLine(words, linkToChapter(other, other > chapter), `Read chapter ${other}`),
  });
  return [
    chapter > 1 &&
      line(range.start, chapter - 1, `Chapter ${chapter} began when the client compacted its own history.`),
    chapter < chapters && line(range.total, chapter + 1, "Here the client compacted its own history."),
  ];
}

/** All that is drawn for a range of messages, in order, as items for `reconcile`. */
export function transcriptItems(range, shown, dividerElement, handlers) {
  const { boundary } = shown;
  const divider = boundary && {
    kind: "divider",
    position: boundary.first_sent_position,
    build: () => dividerElement,
  };
  const isHeld = ({ position }) => position >= range.first && (position < range.end || !range.hasLater);
  return [
    divider,
    ...chapterItems(range, shown, handlers.linkToChapter),
    ...foldItems(range, shown, handlers.toggleFold),
    ...messageItems(range, shown, handlers),
  ]
    .filter((item) => item && isHeld(item))
    .sort((one, other) => one.position - other.position || RANK[one.kind] - RANK[other.kind])
    .map((item) => ({ ...item, key: `${item.kind} ${item.name}` }));
}

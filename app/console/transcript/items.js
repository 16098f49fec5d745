import { chapterLine, foldLine, turnHeading, turnState } from "./landmarks.js";
import { messageView, updateMessage } from "./message.js";

// The order of what shares a position.
const RANK = { chapter: 0, divider: 1, turn: 2, fold: 3, message: 4 };

function messageItems(range, boundary, handlers) {
  const toolNames = new Map();
  const turns = Map.groupBy(range.messages, ({ turn }) => turn);
  return range.messages.flatMap((message) => {
    const { id, position, turn, pin_scope, in_context, standing, kept_as, sent_parts } = message;
    for (const { kind, call_id, name } of message.parts) if (kind === "call") toolNames.set(call_id, name);
    // A run may use one id for many calls.
    const ownNames = new Map(message.parts.map(({ call_id }) => [call_id, toolNames.get(call_id)]));
    const state = message === turns.get(turn)[0] && turnState(turns.get(turn), boundary);
    const heading = state && {
      kind: "turn",
      name: turn,
      position,
      state: [id, state],
      build: () => turnHeading(message, state, handlers.setPin),
    };
    const body = {
      kind: "message",
      name: id,
      position,
      state: [in_context, standing, kept_as, pin_scope, sent_parts],
      build: () => messageView(message, { ...handlers, trees: range.trees, toolNames: ownNames }),
      update: (node) => updateMessage(node, message),
    };
    return heading ? [heading, body] : [body];
  });
}

function foldItems(range, toggleFold) {
  return range.folds.all.map((fold) => ({
    kind: "fold",
    name: `${fold.turn} ${fold.isSent}`,
    position: fold.start,
    state: fold,
    build: () => foldLine(fold, toggleFold),
  }));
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
    ...foldItems(range, handlers.toggleFold),
    ...messageItems(range, boundary, handlers),
  ]
    .filter((item) => item && isHeld(item))
    .sort((one, other) => one.position - other.position || RANK[one.kind] - RANK[other.kind])
    .map((item) => ({ ...item, key: `${item.kind} ${item.name}` }));
}

import { remember, remembered } from "../memory.js";
import { iconButton } from "../ui/controls.js";
import { h, reconcile } from "../ui/dom.js";

/** Each step says what to do, what that shows, and how a conversation's state tells that it is done. */
const STEPS = [
  {
    action: "Send three messages.",
    result: "The demo model replies with what it was sent.",
    isDone: ({ conversation }) => conversation.turns >= 3,
  },
  {
    action: "Set “Turns to keep” to 2 in Settings.",
    result: "A divider shows where the model’s context now begins.",
    isDone: ({ context }) => context.boundary?.reason === "turns",
  },
  {
    action: "Clear the context from the ⋯ menu, then undo it.",
    result: "The history stays whole.",
    isDone: ({ compaction }) => compaction?.status === "undone",
  },
  {
    action: "In Settings, choose “Summarize” and the model demo-summarizer.",
    result: "The summary appears at the divider, where you can correct it.",
    isDone: ({ context }) => Boolean(context.boundary?.summary),
  },
];

const words = ({ action, result }) => [h("strong", null, action), " ", h("span", null, result)];

export function tourOutline() {
  const steps = STEPS.map((step) => h("li", null, words(step)));
  return h("ol.tour", { "aria-label": "A tour of the demo" }, steps);
}

/** The first step that is not yet done, until all are or the tour is closed. */
export function tourGuide() {
  const element = h("div.guide-frame", { "aria-live": "polite" });

  function draw(done) {
    remember("tour", done);
    const at = STEPS.findIndex((step, index) => !done[index]);
    const build = () =>
      h(
        "section.guide",
        { "aria-label": "A tour of the demo" },
        h("span.badge.accent", null, `${at + 1} of ${STEPS.length}`),
        h("p", null, words(STEPS[at])),
        iconButton("close", "End the tour", () => draw(STEPS.map(() => true)), {
          kind: "quiet.square.small",
        }),
      );
    reconcile(element, at < 0 ? [] : [{ key: at, build }]);
  }

  const update = (state) =>
    draw(STEPS.map(({ isDone }, index) => remembered("tour")?.[index] || isDone(state)));
  return { element, update };
}

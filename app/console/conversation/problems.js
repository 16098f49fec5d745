import { remember, remembered } from "../memory.js";
import { button } from "../ui/controls.js";
import { h, reconcile } from "../ui/dom.js";
import { failureNotice } from "../ui/states.js";

/** Names a failed summary above the messages, wherever the reader is, until it is over or dismissed. */
export function summaryProblems(routes, actions) {
  const element = h("div.stack.problems");
  const dismissedKey = `dismissed ${routes.path}`;
  const settings = () => button("Open settings", actions.showSettings, { kind: "link" });

  function update(state) {
    const { compaction, context } = state;
    const dismiss = () => {
      remember(dismissedKey, compaction.id);
      update(state);
    };
    const manual = compaction?.status === "failed" &&
      remembered(dismissedKey) !== compaction.id && {
        key: compaction.id,
        build: () =>
          failureNotice(
            `“Compact now” failed, so it cut nothing: ${compaction.error}`,
            dismiss,
            h("span.actions", null, button("Try again", actions.compactAgain, { kind: "link" }), settings()),
          ),
      };
    const automatic = context.boundary?.summary_status === "failed" && {
      key: "automatic",
      state: context.boundary.error,
      build: () => failureNotice(`The summary failed: ${context.boundary.error}`, null, settings()),
    };
    reconcile(element, [manual, automatic].filter(Boolean));
  }

  return { element, update };
}

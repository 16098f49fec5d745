import { remember, remembered } from "../memory.js";
import { correctionKey } from "../transcript/divider.js";
import { button } from "../ui/controls.js";
import { copyButton } from "../ui/copy.js";
import { h, reconcile } from "../ui/dom.js";
import { failureNotice, notice } from "../ui/states.js";

const ORPHANED = "Your correction was not saved, and the summary that it was for is no longer in force.";

/** Names a failed summary, or a correction that has lost its summary, above the messages until it is dismissed. */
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
    const draft = !context.boundary?.summary && remembered(correctionKey(routes))?.text;
    const discard = () => {
      remember(correctionKey(routes), null);
      update(state);
    };
    const orphan = draft && {
      key: "correction",
      state: draft,
      build: () =>
        notice(
          ORPHANED,
          h("span.actions", null, copyButton(draft), button("Discard it", discard, { kind: "small" })),
        ),
    };
    reconcile(element, [manual, automatic, orphan].filter(Boolean));
  }

  return { element, update };
}

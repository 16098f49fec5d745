import { button, form, submitButton } from "../ui/controls.js";
import { h, setChildren } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { notice, spinner } from "../ui/states.js";

/** The summary in force, behind a disclosure, with a way to correct it. */
function summaryPanel(correctSummary) {
  const body = h("div.summary-body");
  const element = h("details.summary", null, h("summary", null, "Summary sent to the model"), body);
  const editButton = button("Correct summary", edit, { kind: "small" });
  let summary = null;

  function read() {
    setChildren(body, h("pre.plain", null, summary), h("div.buttons", null, editButton));
  }

  function stopEditing() {
    read();
    editButton.focus();
  }

  function edit() {
    let base = summary;
    const text = h("textarea", { rows: 10, required: true, "aria-label": "Summary" }, summary);
    const save = async () => {
      if (base !== summary) {
        base = summary;
        throw new Error("The summary changed while you were editing. Save again to replace the newer one.");
      }
      await correctSummary(text.value);
      stopEditing();
    };
    const fields = [text, h("p.hint", null, "Later summaries build on your correction.")];
    setChildren(body, form(fields, [button("Cancel", stopEditing), submitButton("Save summary")], save));
    text.focus({ preventScroll: true });
    body.scrollIntoView({ block: "nearest" });
  }

  function update(next) {
    const changed = next !== summary;
    summary = next;
    element.hidden = summary === null;
    if (changed && !body.querySelector("form")) read();
  }

  return { element, update };
}

/** One element for the life of the view, so that it can move without closing or losing an edit. */
export function divider({ undo, correctSummary, showSettings }) {
  const label = h("span");
  const status = h("div.divider-status");
  const summary = summaryPanel(correctSummary);
  const undoButton = button("Undo this compaction", () => undo(shown.compaction_id), {
    kind: "link",
    symbol: "undo",
  });
  const element = h(
    "section.divider",
    { "aria-label": "Context boundary", tabindex: "-1" },
    h("p.divider-line", null, h("span.divider-label", null, icon("cut"), label)),
    undoButton,
    status,
    summary.element,
  );
  let shown = null;

  const statuses = {
    summarizing: () => h("p.divider-detail", null, spinner(), "Writing a summary…"),
    failed: ({ error }) => notice(`The summary failed: ${error}`),
    no_summarizer: () =>
      notice(
        "Older turns are dropped until a summarizer model is chosen.",
        button("Open settings", showSettings, { kind: "link" }),
      ),
  };

  function update(boundary) {
    if (JSON.stringify(boundary) === JSON.stringify(shown)) return;
    shown = boundary;
    label.textContent = boundary.label;
    undoButton.hidden = !boundary.compaction_id;
    setChildren(status, statuses[boundary.summary_status]?.(boundary));
    summary.update(boundary.summary);
  }

  return { element, update };
}

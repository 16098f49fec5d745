import { keepDraft, remembered } from "../memory.js";
import { button, form, submitButton } from "../ui/controls.js";
import { copyButton } from "../ui/copy.js";
import { h, reconcile, setChildren } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { notice, spinner } from "../ui/states.js";

/** A failed summary alone gives a boundary too, though there is then no line to draw. */
export const hidesAnything = (boundary) =>
  Boolean(boundary) &&
  (boundary.summary_status !== "failed" || boundary.first_sent_position + boundary.shortened_messages > 0);

/** A text that the model gets in place of hidden messages, behind a disclosure. */
function panel(kind, title) {
  const body = h("div.stand-in-body");
  return { body, element: h(`details.stand-in.${kind}`, null, h("summary", null, title), body) };
}

const exactText = (text) => h("pre.plain", { tabindex: "0" }, text);

function digestPanel(kind, title, hint) {
  const { body, element } = panel(kind, title);
  const about = h("p.hint", null, hint);
  let digest;

  function update(next) {
    element.hidden = !next;
    if (next && next !== digest)
      setChildren(body, exactText(next), h("div.buttons", null, about, copyButton(next)));
    digest = next;
  }

  return { element, update };
}

/** The summary in force, with a way to correct it. An unsaved correction outlasts the page. */
function summaryPanel(draftKey, correctSummary) {
  const { body, element } = panel("summary", "Summary sent to the model");
  const editButton = button("Correct summary", edit, { kind: "small" });
  let summary = null;

  const read = () =>
    setChildren(body, exactText(summary), h("div.buttons", null, copyButton(summary), editButton));

  function drawEditor() {
    let base = summary;
    const text = h("textarea", { rows: 10, required: true, "aria-label": "Summary" }, summary);
    const forget = keepDraft(text, draftKey);
    const stop = () => {
      forget();
      read();
      element.hidden = summary === null;
      editButton.focus();
    };
    const save = async () => {
      if (base !== summary) {
        base = summary;
        throw new Error("The summary changed while you were editing. Save again to replace the newer one.");
      }
      await correctSummary(text.value);
      stop();
    };
    const fields = [text, h("p.hint", null, "Later summaries build on your correction.")];
    setChildren(body, form(fields, [button("Cancel", stop), submitButton("Save summary")], save));
    element.open = true;
    return text;
  }

  function edit() {
    drawEditor().focus({ preventScroll: true });
    body.scrollIntoView({ block: "nearest" });
  }

  function update(next) {
    const changed = next !== summary;
    summary = next;
    if (body.querySelector("form")) return;
    element.hidden = summary === null;
    if (changed) (remembered(draftKey) ? drawEditor : read)();
  }

  return { element, update };
}

/** One element for the life of the view, so that it can move without closing or losing an edit. */
export function divider(routes, { undo, correctSummary, showSettings }) {
  const label = h("span");
  const detail = h("p.divider-detail");
  const status = h("div.divider-status");
  const digest = digestPanel(
    "digest",
    "Digest sent to the model",
    "Quoted from the hidden turns. No summarizer wrote it.",
  );
  const workLog = digestPanel(
    "work-log",
    "Work log sent to the model",
    "The model’s words and calls from the hidden steps.",
  );
  const summary = summaryPanel(`summary ${routes.path}`, correctSummary);
  const undoButton = button("Undo this compaction", () => undo(compactionId), {
    kind: "link",
    symbol: "undo",
  });
  const element = h(
    "section.divider",
    { "aria-label": "Context boundary", tabindex: "-1" },
    h("p.divider-line", null, h("span.divider-label", null, icon("cut"), label)),
    detail,
    undoButton,
    status,
    digest.element,
    workLog.element,
    summary.element,
  );
  let compactionId = null;

  const statuses = {
    summarizing: () => h("p.divider-detail", null, spinner(), "Writing a summary…"),
    cleared: () => h("p.divider-detail", null, "Cleared turns are never summarized or recalled."),
    no_summarizer: () =>
      notice(
        "Older turns are dropped until a summarizer model is chosen. Any that were cleared stay out of its summary.",
        button("Open settings", showSettings, { kind: "link" }),
      ),
  };

  /** `compaction` is the newest manual cut, if there is one. */
  function update(boundary, compaction) {
    const wasCleared =
      boundary.reason === "manual" && compaction?.action === "clear" && compaction.status === "done";
    const key = wasCleared ? "cleared" : boundary.summary_status;
    compactionId = boundary.compaction_id;
    const [first, ...others] = boundary.label.split(/(?<=\.)(?= )/);
    label.textContent = first;
    setChildren(
      detail,
      others.map((sentence) => h("span", null, sentence)),
    );
    undoButton.hidden = !compactionId;
    reconcile(status, key in statuses ? [{ key, build: statuses[key] }] : []);
    digest.update(boundary.digest === boundary.work_log ? null : boundary.digest);
    workLog.update(boundary.work_log);
    summary.update(boundary.summary);
  }

  return { element, update };
}

import { remember, remembered } from "../memory.js";
import { button, form, submitButton } from "../ui/controls.js";
import { copyButton } from "../ui/copy.js";
import { h, reconcile, setChildren } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { number, SPEAKERS } from "../ui/format.js";
import { notice, spinner } from "../ui/states.js";
import { keptAs } from "./landmarks.js";

/**
 * Whether there is a divider to draw. The server also returns a boundary for a failed summary that hides
 * nothing.
 */
export const hidesAnything = (boundary) =>
  Boolean(boundary) &&
  (boundary.summary_status !== "failed" || boundary.first_sent_position + boundary.shortened_messages > 0);

/** The storage key for a correction that is not saved yet. */
export const correctionKey = (routes) => `summary ${routes.path}`;

/** A text that the model gets in place of hidden messages, behind a disclosure. */
function panel(kind, title) {
  const body = h("div.stand-in-body");
  return { body, element: h(`details.stand-in.${kind}`, null, h("summary", null, title), body) };
}

const exactText = (text) => h("pre.plain", { tabindex: "0" }, text);

function digestPanel(kind, title, hint) {
  const { body, element } = panel(kind, title);
  // The same element holds each version, so that it stays scrolled to where the reader is.
  const text = exactText("");
  const buttons = h("div.buttons");
  body.append(text, buttons);

  function update(next) {
    element.hidden = !next;
    if (!next || next === text.textContent) return;
    text.textContent = next;
    setChildren(buttons, h("p.hint", null, hint), copyButton(next));
  }

  return { element, update };
}

/** The messages above the divider that are still sent, each with a link to it. */
function keptPanel(goTo) {
  const { body, element } = panel("kept", "Still sent from above");
  const row = ({ position, turn, role, kept_as }) =>
    button(`Turn ${number(turn)} · ${SPEAKERS[role]} · ${keptAs(kept_as, role)}`, () => goTo(position), {
      kind: "link",
    });
  const turnRow = (turn) =>
    button(`Turn ${number(turn)} · opening or pinned turn`, () => goTo({ turn }), { kind: "link" });

  function update({ kept_messages, kept_turns }) {
    const items = [
      ...kept_turns.map((turn) => ({ turn, key: `turn ${turn}`, build: () => turnRow(turn) })),
      ...kept_messages.map((each) => ({
        turn: each.turn,
        key: each.position,
        state: each,
        build: () => row(each),
      })),
    ];
    element.hidden = !items.length;
    reconcile(
      body,
      items.sort((one, other) => one.turn - other.turn),
    );
  }

  return { element, update };
}

/** The summary in force, with a way to correct it. An unsaved correction outlasts the page. */
function summaryPanel(key, correctSummary) {
  const { body, element } = panel("summary", "Summary sent to the model");
  const editButton = button("Correct summary", edit, { kind: "small" });
  const newer = h("div.stack");
  let summary = null;
  /** The summary that the correction being typed is to replace. */
  let base = null;

  const read = () =>
    setChildren(body, exactText(summary), h("div.buttons", null, copyButton(summary), editButton));

  function drawNewer() {
    const words = "The summary has changed since you began. The model now gets this one:";
    setChildren(newer, summary !== null && summary !== base && [notice(words), exactText(summary)]);
  }

  function drawEditor() {
    const draft = remembered(key);
    base = draft?.base ?? summary;
    const oninput = () => remember(key, { base, text: text.value });
    const text = h(
      "textarea",
      { rows: 10, required: true, "aria-label": "Summary", oninput },
      draft?.text ?? summary,
    );
    const stop = () => {
      remember(key, null);
      read();
      element.hidden = summary === null;
      editButton.focus();
    };
    let replaces = base;
    const save = async () => {
      try {
        await correctSummary(text.value, replaces);
      } catch (error) {
        if (error.code !== "summary_changed") throw error;
        replaces = summary;
        const words = "The summary changed while you were editing. Save again to replace the newer one.";
        throw new Error(words, { cause: error });
      }
      stop();
    };
    const fields = [newer, text, h("p.hint", null, "Later summaries build on your correction.")];
    setChildren(body, form(fields, [button("Cancel", stop), submitButton("Save summary")], save));
    drawNewer();
    element.open = true;
    return text;
  }

  function edit() {
    drawEditor().focus({ preventScroll: true });
    body.scrollIntoView({ block: "nearest" });
  }

  function update(next) {
    if (next === summary) return;
    summary = next;
    if (body.querySelector("form")) return drawNewer();
    element.hidden = summary === null;
    if (summary !== null) (remembered(key) ? drawEditor : read)();
  }

  element.hidden = true;
  return { element, update };
}

/** One element for the life of the view, so that it can move without closing or losing an edit. */
export function divider(routes, { undo, correctSummary, showSettings }, goTo) {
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
  const summary = summaryPanel(correctionKey(routes), correctSummary);
  const kept = keptPanel(goTo);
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
    kept.element,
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
    kept.update(boundary);
    workLog.update(boundary.work_log);
    summary.update(boundary.summary);
  }

  return { element, update };
}

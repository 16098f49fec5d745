import { restFile } from "../api.js";
import { remember, remembered } from "../memory.js";
import { workspaceLink } from "../routes.js";
import { correctionKey } from "../transcript/divider.js";
import { button, labelled, reported } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, lengthOf } from "../ui/format.js";
import { codeBlock, typedText } from "../ui/text.js";
import { toast } from "../ui/toast.js";
import { askToCompact } from "./compact-dialog.js";

const ABOUT_REDACTING =
  "It is replaced by “[redacted]” wherever this conversation and its copies store it. This cannot be undone. A client that still has the text goes on sending it to the model, so replace a leaked key too.";
const ABOUT_UNDOING =
  "The summary goes with its compaction, and so does any correction to it. Copy it if you may want it again.";
const NOT_FOUND =
  "That exact text is not stored in this conversation. It will be redacted if it is sent later.";

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The actions on a conversation. Call `update` whenever the conversation's state changes. */
export function conversationActions(page, routes, refresh) {
  let state;
  let updateDialog;
  let offer;

  async function sendUndo(compaction_id) {
    try {
      await routes.send("POST", "/undo", { compaction_id });
      toast("Compaction undone.");
    } finally {
      await refresh();
    }
  }

  /** An undo erases the cut's summary, so it asks first if a person may have written some of that. */
  const undo = reported("Not undone", async (id) => {
    await refresh();
    const draft = remembered(correctionKey(routes))?.text;
    if (!draft && !state.compaction?.undo_erases_correction) return sendUndo(id);
    const summary = state.context.boundary?.summary ?? state.compaction.summary;
    const block = (text, title) => text && codeBlock(text, title, typedText(text, "div.plain"));
    ask({
      title: "Undo, and erase the summary?",
      fields: [
        h("p", null, ABOUT_UNDOING),
        block(summary, "The summary"),
        block(draft, "Your unsaved correction"),
      ],
      confirm: "Undo",
      danger: true,
      async onConfirm() {
        await sendUndo(id);
        remember(correctionKey(routes), null);
        if (draft) await refresh();
      },
    });
  });

  /** A cut whose summary has failed by now gets no confirmation. The view names the failure instead. */
  async function confirmCut(made, extent) {
    await refresh();
    if (state.compaction?.id !== made.id || state.compaction.status === "failed") return;
    const action = state.compaction.undoable && button("Undo", () => undo(made.id), { kind: "link" });
    offer = { id: made.id, extent, hasUndo: Boolean(action), element: toast("", { action }) };
    updateOffer();
  }

  /** The confirmation follows its cut, and offers Undo only for as long as the divider does. */
  function updateOffer() {
    const { id, action, status, undoable } = state.compaction ?? {};
    const verb = action === "clear" ? "Cleared" : status === "summarizing" ? "Compacting" : "Compacted";
    if (id !== offer.id || undoable !== offer.hasUndo) offer.element.remove();
    else offer.element.firstChild.textContent = `${verb} ${offer.extent}.`;
  }

  function update(next) {
    state = next;
    updateDialog?.(state);
    if (offer) updateOffer();
  }

  function askForTitle() {
    const title = h("input", {
      required: true,
      dir: "auto",
      autocomplete: "off",
      value: state.conversation.title,
    });
    ask({
      title: "Rename this conversation",
      fields: labelled("Title", title),
      confirm: "Rename",
      onConfirm: async () => {
        await routes.send("PATCH", "", { title: title.value.trim() });
        await refresh();
        page.onChange();
      },
    });
    title.select();
  }

  function askToDelete() {
    const { id, title } = state.conversation;
    const warning = `“${title || id}” will be erased, with its ${lengthOf(state.conversation)}, branches and summaries.`;
    ask({
      title: "Delete this conversation?",
      fields: h("p", null, `${warning} This cannot be undone.`),
      confirm: "Delete",
      danger: true,
      onConfirm: async () => {
        await routes.send("DELETE", "");
        location.replace(workspaceLink(page.workspace));
        page.onChange();
        toast("Conversation deleted.");
      },
    });
  }

  function askToRedact() {
    const text = h("textarea", { required: true, rows: 3, autocomplete: "off", spellcheck: "false" });
    ask({
      title: "Redact a text",
      fields: [h("p", null, ABOUT_REDACTING), labelled("The exact text, of 6 characters or more", text)],
      confirm: "Redact",
      danger: true,
      onConfirm: async () => {
        const done = await routes.send("POST", "/redact", { text: text.value.trim() });
        if (!done.count) throw new Error(NOT_FOUND);
        const copies = done.conversation_ids.length - 1;
        const others = copies ? ` and ${count(copies, "copy", "copies")}` : "";
        toast(`Redacted ${count(done.count, "time")}, in this conversation${others}.`);
        await refresh();
        page.onChange();
      },
    });
    text.focus();
  }

  page.signal.addEventListener("abort", () => offer?.element.remove());

  return {
    update,
    undo,
    askToDelete,
    askForTitle,
    askToRedact,
    showSettings: page.showSettings,
    compact() {
      updateDialog = askToCompact(routes, state, confirmCut);
    },
    compactAgain() {
      updateDialog = askToCompact(routes, state, confirmCut, state.compaction);
    },
    exportFile: reported("Not exported", async () =>
      download(`${routes.id}.json`, await restFile(`${routes.path}/export`)),
    ),
    setPin: reported("The pin was not changed", async (message, pinned, scope) => {
      const suffix = `/messages/${encodeURIComponent(message.id)}/pin`;
      await (pinned ? routes.send("PUT", suffix, { scope }) : routes.send("DELETE", suffix));
      await refresh();
    }),
    correctSummary: (text, replaces) => routes.send("PATCH", "/summary", { text, replaces }).finally(refresh),
  };
}

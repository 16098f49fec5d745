import { rest, restFile } from "../api.js";
import { workspaceLink } from "../routes.js";
import { button, reported } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { toast } from "../ui/toast.js";
import { askToCompact } from "./compact-dialog.js";

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What a person can do to the conversation at `path`. `update` keeps it told of the conversation's state. */
export function conversationActions(page, path, refresh) {
  let state;
  let updateDialog;
  let offer;

  const undo = reported(async (compaction_id) => {
    try {
      await rest(`${path}/undo`, { method: "POST", body: { compaction_id } });
      toast("Compaction undone.");
    } finally {
      await refresh();
    }
  });

  async function confirmCut({ id, action, newly_hidden_turns }) {
    await refresh();
    const text = `${action === "clear" ? "Cleared" : "Compacting"} ${count(newly_hidden_turns, "turn")}.`;
    const undoable = state.context.boundary?.compaction_id === id;
    const element = toast(text, { action: undoable && button("Undo", () => undo(id), { kind: "link" }) });
    offer = undoable ? { id, element, turns: count(newly_hidden_turns, "turn"), action } : null;
    if (offer) update(state);
  }

  function update(next) {
    state = next;
    updateDialog?.(state);
    if (!offer) return;
    // The confirmation offers Undo only for as long as the divider does.
    if (state.context.boundary?.compaction_id !== offer.id) offer.element.remove();
    else if (offer.action === "compact" && state.usage.state !== "summarizing") {
      offer.element.firstChild.textContent = `Compacted ${offer.turns}.`;
    }
  }

  function askToDelete() {
    const { id, title, turns } = state.conversation;
    const warning = `“${title || id}” will be erased, with its ${count(turns, "turn")}, branches and summaries.`;
    ask({
      title: "Delete this conversation?",
      fields: h("p", null, `${warning} This cannot be undone.`),
      confirm: "Delete",
      danger: true,
      onConfirm: async () => {
        await rest(path, { method: "DELETE" });
        location.replace(workspaceLink(page.workspace));
        page.onChange({ deletedId: id });
        toast("Conversation deleted.");
      },
    });
  }

  page.signal.addEventListener("abort", () => offer?.element.remove());

  return {
    update,
    undo,
    askToDelete,
    showSettings: page.showSettings,
    compact() {
      updateDialog = askToCompact(path, state, confirmCut);
    },
    exportFile: reported(async () =>
      download(`${state.conversation.id}.json`, await restFile(`${path}/export`)),
    ),
    setPin: reported(async (message, pinned) => {
      await rest(`${path}/messages/${encodeURIComponent(message.id)}/pin`, {
        method: pinned ? "PUT" : "DELETE",
      });
      await refresh();
    }),
    async correctSummary(text) {
      await rest(`${path}/summary`, { method: "PATCH", body: { text } });
      await refresh();
    },
  };
}

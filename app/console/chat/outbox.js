import { ApiError, conversationPath, rest } from "../api.js";
import { remember, remembered } from "../memory.js";
import { conversationLink, newConversationLink } from "../routes.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";
import { requestBody, streamReply } from "./stream.js";

const INTERRUPTED = "The page was closed or reloaded before the reply ended.";
const outboxes = new Map();

export function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `console-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** Throws unless the conversation has grown. An upstream can end well and yet give no reply to store. */
async function confirmStored({ workspace, id }, lastBefore) {
  const hasGrown = await rest(conversationPath(workspace, id)).then(
    (conversation) => conversation.last_message_id !== lastBefore,
    (error) => error.status !== 404,
  );
  if (!hasGrown) throw new ApiError("The upstream’s answer held no reply.");
}

/**
 * A conversation's draft, its message under way, and the last one that failed. It outlives the view, so a
 * reply goes on while the user looks elsewhere, and the tab remembers enough that a reload loses no words.
 */
class Outbox {
  /** `{ text, reply, body, key, lastBefore }` of the message under way. */
  sending = null;
  /** The message box that shows this outbox, if one does: `{ onChange, onReplyText, onStored }`. */
  viewer = null;
  #stop = null;

  constructor(path) {
    this.path = path;
    const cutShort = remembered(`sending ${path}`);
    if (cutShort) this.#giveBack(cutShort, INTERRUPTED);
  }

  get draft() {
    return remembered(`draft ${this.path}`) ?? "";
  }

  set draft(text) {
    remember(`draft ${this.path}`, text);
  }

  /** The last message that was not stored, with the `reason`, which is `null` if the user stopped it. */
  get unsent() {
    return remembered(`unsent ${this.path}`);
  }

  dismiss() {
    remember(`unsent ${this.path}`, null);
    this.viewer?.onChange();
  }

  /** Notes the message under way, so that the next page can give it back. */
  save() {
    remember(`sending ${this.path}`, this.sending);
  }

  stop() {
    this.#stop?.abort();
  }

  #giveBack(message, reason) {
    this.draft = [message.text, this.draft].filter(Boolean).join("\n");
    remember(`unsent ${this.path}`, { ...message, reason });
    remember(`sending ${this.path}`, null);
  }

  /** Sends the draft, and resolves to whether it was stored. If not, it is back in the draft. */
  async send(target, model) {
    const body = requestBody(target, model, this.draft);
    // A message that seemed to fail may have been stored. Under the same key it is not stored twice.
    const isRetry = JSON.stringify(body) === JSON.stringify(this.unsent?.body);
    const { key, lastBefore } = isRetry
      ? this.unsent
      : { key: randomName(), lastBefore: target.last_message_id };
    const message = { text: this.draft, reply: "", body, key, lastBefore };
    const { signal } = (this.#stop = new AbortController());
    const onEvent = (text) => {
      message.reply += text;
      this.viewer?.onReplyText(message.reply);
    };
    this.sending = message;
    this.draft = "";
    this.save();
    this.dismiss();
    try {
      await streamReply(target, { body, key, signal, onEvent });
      remember(`sending ${this.path}`, null);
      await confirmStored(target, lastBefore);
      await this.viewer?.onStored();
      return true;
    } catch (error) {
      this.#giveBack(message, signal.aborted ? null : error.message);
      if (!this.viewer) announce(target, error);
      return false;
    } finally {
      this.sending = null;
      this.viewer?.onChange();
    }
  }
}

function announce({ workspace, id, last_message_id }, error) {
  const href = last_message_id ? conversationLink(workspace, id) : newConversationLink(workspace);
  const action = h("a.button.link", { href, onclick: () => notice.remove() }, "Open");
  const notice = toast(`Your message was not sent: ${error.message}`, { tone: "error", action });
}

export function outboxOf(workspace, id) {
  const path = conversationPath(workspace, id);
  if (!outboxes.has(path)) outboxes.set(path, new Outbox(path));
  return outboxes.get(path);
}

// Leaving the page ends the upstream's call, so the browser asks first.
addEventListener("beforeunload", (event) => {
  const busy = [...outboxes.values()].filter(({ sending }) => sending);
  for (const outbox of busy) outbox.save();
  if (busy.length) event.preventDefault();
});

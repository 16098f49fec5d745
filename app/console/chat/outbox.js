import { afterOutage, ApiError, conversationPath, Outage, OUTAGE_IS_OVER, rest } from "../api.js";
import { isStartingAfresh, remember, remembered } from "../memory.js";
import { conversationLink, newConversationLink } from "../routes.js";
import { h } from "../ui/dom.js";
import { toastFailure } from "../ui/controls.js";
import { requestBody, streamReply } from "./stream.js";

const INTERRUPTED = "The page was closed or reloaded before the reply ended.";
const LEAVING_MS = 10_000;
const outboxes = new Map();
let isLeaving = false;

export function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `console-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** Throws unless the conversation has grown. An upstream can succeed and still return no reply to store. */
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
  /** `{ text, reply, request, key, lastBefore, id }` of the message under way. */
  sending = null;
  /** The message box that shows this outbox, if one does: `{ onChange, onReplyText, onStored }`. */
  viewer = null;
  #stop = null;

  constructor(path) {
    this.path = path;
    const cutShort = remembered(`sending ${path}`);
    if (cutShort) this.#giveBack(cutShort, new ApiError(INTERRUPTED));
    else if (this.unsent?.isOutage) this.#watchOutage(new Outage());
  }

  /** The agent, API and model that the draft is meant for, as far as they were chosen by hand. */
  get choices() {
    return remembered(`choices ${this.path}`) ?? {};
  }

  choose(choices) {
    remember(`choices ${this.path}`, { ...this.choices, ...choices });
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

  /** Stores the message that is being sent, so that it can be restored after a reload. */
  save() {
    remember(`sending ${this.path}`, this.sending);
  }

  stop() {
    this.#stop?.abort();
  }

  #giveBack(message, error) {
    this.draft = [message.text, this.draft].filter(Boolean).join("\n");
    const isOutage = error instanceof Outage;
    remember(`unsent ${this.path}`, { ...message, reason: error?.message ?? null, isOutage });
    remember(`sending ${this.path}`, null);
    this.#watchOutage(error);
  }

  #watchOutage(error) {
    afterOutage(error, () => {
      if (!this.unsent?.isOutage) return;
      remember(`unsent ${this.path}`, { ...this.unsent, reason: OUTAGE_IS_OVER, isOutage: false });
      this.viewer?.onChange();
    });
  }

  /**
   * Sends the draft, and resolves to whether it was stored. If not, it is back in the draft. A target with no
   * id gets a new one for each message, so that two first messages can never meet in one conversation.
   */
  async send(asked, model) {
    const body = requestBody(asked, model, this.draft);
    // A message that seemed to fail may have been stored. Under the same key it is not stored twice.
    const request = JSON.stringify([asked.api, asked.agent, body]);
    const { key, lastBefore, id } =
      request === this.unsent?.request
        ? this.unsent
        : { key: randomName(), lastBefore: asked.last_message_id, id: asked.id ?? randomName() };
    const target = { ...asked, id };
    const message = { text: this.draft, reply: "", request, key, lastBefore, id };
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
      remember(`choices ${this.path}`, null);
      if (!asked.id) {
        // What was typed during a first reply belongs to the conversation that has now begun.
        outboxOf(target.workspace, id).draft = this.draft;
        this.draft = "";
      }
      await this.viewer?.onStored(id);
      return true;
    } catch (thrown) {
      // A browser that leaves the page ends its requests as if the network had failed.
      const error = thrown instanceof Outage && isLeaving ? new ApiError(INTERRUPTED) : thrown;
      this.#giveBack(message, signal.aborted ? null : error);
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
  const notice = toastFailure(error, "Your message was not sent: ", action);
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
  if (busy.length && !isStartingAfresh()) event.preventDefault();
  isLeaving = true;
  // The outer timer fires only once the browser's question has been answered.
  setTimeout(() => setTimeout(() => (isLeaving = false), LEAVING_MS));
});

import { credentials, KEY_INPUT } from "../credentials.js";
import { messageFrame } from "../conversation/message.js";
import { button, labelled, problemLine } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { spinner } from "../ui/states.js";
import { richText } from "../ui/text.js";
import { modelPicker } from "./model-picker.js";
import { streamReply } from "./stream.js";

/** A message and its reply so far, drawn at most once a frame. */
function pendingExchange(text) {
  const reply = messageFrame("assistant", { "aria-busy": "true" }, spinner());
  let received = "";
  let frame;
  function add(piece) {
    received += piece;
    cancelAnimationFrame(frame);
    if (received)
      frame = requestAnimationFrame(() => setChildren(reply, richText(received, { whole: true })));
  }
  return { element: h("div.messages", null, messageFrame("user", null, richText(text)), reply), add };
}

function askForProviderKey(onSaved) {
  const key = h("input", KEY_INPUT);
  key.value = credentials.provider;
  ask({
    title: "Provider key",
    fields: [
      h("p", null, "This service has no key of its own for the upstream, so it passes yours on."),
      labelled("API key", key, "Held in this page’s memory only. Cutline never stores or logs it."),
    ],
    confirm: "Use this key",
    onConfirm: () => {
      credentials.provider = key.value.trim();
      onSaved();
    },
  });
}

/** The message box. `target` gives the conversation to add to; `isReady` can hold a message back. */
export function composer({ access, signal }, { target, showPending, onReply, isReady = () => true }) {
  const model = modelPicker(target);
  const problem = problemLine();
  const text = h("textarea", {
    rows: 1,
    placeholder: "Send a message",
    "aria-label": "Message",
    onkeydown,
    onfocus: model.load,
  });
  const sendButton = button(null, null, {
    kind: "primary.square",
    symbol: "send",
    type: "submit",
    "aria-label": "Send",
  });
  const stopButton = button(null, () => sending.abort(), {
    kind: "square",
    symbol: "stop",
    "aria-label": "Stop",
    hidden: true,
  });
  const keyButton =
    access.forwards_credential &&
    button("Provider key", () => askForProviderKey(model.reload), { kind: "quiet.small", symbol: "key" });
  const element = h(
    "form.composer",
    { onsubmit },
    problem,
    h(
      "div.composer-box",
      null,
      text,
      h("div.composer-tools", null, model.element, keyButton, h("span.spacer"), sendButton, stopButton),
    ),
  );
  let sending = null;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  }

  function setSending(controller) {
    sending = controller;
    sendButton.hidden = Boolean(sending);
    stopButton.hidden = !sending;
  }

  function onsubmit(event) {
    event.preventDefault();
    if (sending || !text.value.trim() || !isReady()) return;
    if (model.value()) send(text.value);
    else model.askForName();
  }

  async function send(message) {
    const pending = pendingExchange(message);
    setSending(new AbortController());
    showPending(pending.element);
    problem.textContent = text.value = "";
    text.focus();
    try {
      const stop = AbortSignal.any([sending.signal, signal]);
      for await (const piece of streamReply(target(), model.value(), message, stop)) pending.add(piece);
      pending.element.dataset.stored = "";
      await onReply();
    } catch (error) {
      // A failed or stopped exchange is not stored, so the message goes back in the box for another try.
      pending.element.remove();
      text.value = [message, text.value].filter(Boolean).join("\n");
      if (sending.signal.aborted) text.focus();
      else problem.textContent = `Not sent: ${error.message}`;
    } finally {
      setSending(null);
    }
  }

  return { element, model, focus: () => text.focus(), isSending: () => sending !== null };
}

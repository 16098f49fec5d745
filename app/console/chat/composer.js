import { credentials, KEY_INPUT } from "../credentials.js";
import { button, labelled } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { disclosure, glimpse, partTitle } from "../ui/disclosure.js";
import { h, reconcile } from "../ui/dom.js";
import { failureNotice } from "../ui/states.js";
import { typedText } from "../ui/text.js";
import { modelPicker } from "./model-picker.js";
import { outboxOf } from "./outbox.js";
import { pendingExchange } from "./pending.js";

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

/** Why the last message was not stored, and as much of its reply as had come. */
function unsentView({ reason, reply }, dismiss) {
  const heading = [partTitle("The unfinished reply"), glimpse(reply)];
  return h(
    "div.stack",
    null,
    reason && failureNotice(`Not sent: ${reason}`, dismiss),
    reply && disclosure("unfinished", "chat", heading, () => typedText(reply, "div.typed")),
  );
}

/**
 * The message box of conversation `id`. `target` describes that conversation, and `isReady` can hold a
 * message back. `onReply` is called if the box is still shown when a reply is stored, `onStored` in any case.
 */
export function composer(page, id, { target, isReady, showPending, onReply, onStored, onModels }) {
  const { access, workspace, signal } = page;
  const outbox = outboxOf(workspace, id);
  const model = modelPicker(target, {
    onListed: onModels,
    onChosen: (name) => outbox.choose({ model: name }),
  });
  const unsent = h("div.stack");
  const text = h("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: "Send a message",
    "aria-label": "Message",
    onkeydown,
    oninput: () => (outbox.draft = text.value),
    onfocus: model.load,
  });
  const sendButton = button(null, null, {
    kind: "primary.square",
    symbol: "send",
    type: "submit",
    "aria-label": "Send",
  });
  const stopButton = button(null, stop, { kind: "square", symbol: "stop", "aria-label": "Stop" });
  const keyButton =
    access.forwards_credential &&
    button("Provider key", () => askForProviderKey(model.reload), { kind: "quiet.small", symbol: "key" });
  const tools = h(
    "div.composer-tools",
    null,
    model.element,
    keyButton,
    h("span.spacer"),
    sendButton,
    stopButton,
  );
  const element = h(
    "form.composer.stack",
    { onsubmit },
    unsent,
    model.problem,
    h("div.composer-box", null, text, tools),
  );
  let pending = null;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (outbox.sending || !text.value.trim() || !isReady()) return;
    if (!model.value()) return model.askForName();
    text.focus();
    if (await outbox.send(target(), model.value())) onStored();
  }

  function stop() {
    text.focus();
    outbox.stop();
  }

  function draw() {
    const { sending, draft, unsent: failed } = outbox;
    if (text.value !== draft) text.value = draft;
    sendButton.hidden = Boolean(sending);
    stopButton.hidden = !sending;
    reconcile(
      unsent,
      failed
        ? [{ key: failed.key, state: failed.reason, build: () => unsentView(failed, () => outbox.dismiss()) }]
        : [],
    );
    if (sending && !pending) {
      pending = pendingExchange(sending.text);
      pending.show(sending.reply);
      showPending(pending.element);
    } else if (!sending) {
      // A stored exchange stays until the transcript has drawn it, so that it never blinks out.
      if (!pending?.element.hasAttribute("data-stored")) pending?.element.remove();
      pending = null;
    }
  }

  function startWith(name) {
    model.set(outbox.choices.model ?? name);
    if (document.activeElement === text) model.load();
  }

  outbox.viewer = {
    onChange: draw,
    onReplyText: (reply) => pending.show(reply),
    onStored(storedId) {
      pending.element.dataset.stored = "";
      return onReply(storedId);
    },
  };
  model.set(outbox.choices.model);
  signal.addEventListener("abort", () => (outbox.viewer = null));
  draw();

  return {
    element,
    model,
    startWith,
    focus: () => text.focus(),
    hasText: () => text.value !== "",
    isSending: () => outbox.sending !== null,
  };
}

import { button, form, iconButton, submitButton } from "./controls.js";
import { h, uniqueId } from "./dom.js";
import { loadInto } from "./states.js";

/** Opens a modal dialog, which leaves the page when it closes. */
export function openDialog(title, content, kind = "compact") {
  const titleId = uniqueId();
  const dialog = h(
    `dialog.dialog.${kind}`,
    { "aria-labelledby": titleId, tabindex: "-1", onclose: () => dialog.remove() },
    h(
      "header",
      null,
      h("h2", { id: titleId }, title),
      iconButton("close", "Close", () => dialog.close()),
    ),
    h("div.dialog-body", null, content),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Opens a sheet that shows what `build` resolves to. */
export function openSheet(title, subject, build) {
  const body = h("div.stack");
  loadInto(body, subject, build);
  return openDialog(title, body, "sheet");
}

/** A question with Cancel and one way forward. It stays open, with the reason, if `onConfirm` throws. */
export function ask({ title, fields, confirm, danger = false, onConfirm }) {
  const cancel = button("Cancel", () => dialog.close());
  const submit = submitButton(confirm, danger ? "danger" : "primary");
  const question = form(fields, [cancel, submit], async () => {
    await onConfirm();
    dialog.close();
  });
  const dialog = openDialog(title, question);
  (question.querySelector("input") ?? cancel).focus();
  return { dialog, submit };
}

/** Resolves to whether the user agrees to something that cannot be undone. */
export function confirmed(title, words, confirm) {
  return new Promise((resolve) => {
    const fields = h("p", null, words);
    const { dialog } = ask({ title, fields, confirm, danger: true, onConfirm: () => resolve(true) });
    dialog.addEventListener("close", () => resolve(false));
  });
}

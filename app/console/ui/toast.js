import { h } from "./dom.js";
import { icon } from "./icons.js";

const LIFETIME_MS = 6000;

/** Replaces the last notice. One with an `action` stays until it is dismissed. Returns its element. */
export function toast(text, { tone = "plain", action } = {}) {
  const dismiss = () => element.remove();
  const element = h(
    `div.toast.${tone}`,
    null,
    h("span", null, text),
    action,
    h("button.button.quiet.square.small", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  document.getElementById("toasts").replaceChildren(element);
  if (!action) setTimeout(dismiss, LIFETIME_MS);
  return element;
}

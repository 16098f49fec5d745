import { h } from "./dom.js";
import { icon } from "./icons.js";

const LIFETIME_MS = 6000;

/** Replaces the last notice of its tone. An error, or one with an `action`, stays until it is dismissed. */
export function toast(text, { tone = "plain", action } = {}) {
  const dismiss = () => element.remove();
  const element = h(
    `div.toast.${tone}`,
    null,
    h("span", null, text),
    action,
    h("button.button.quiet.square.small", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  const toasts = document.getElementById("toasts");
  toasts.querySelector(`.${tone}`)?.remove();
  toasts.append(element);
  // Showing the popover again puts it above any dialog that has opened since.
  toasts.togglePopover(false);
  toasts.showPopover();
  if (!action && tone !== "error") setTimeout(dismiss, LIFETIME_MS);
  return element;
}

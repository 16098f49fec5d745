import { button } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

export const spinner = () => h("span.spinner", { "aria-hidden": "true" });

export const loadingState = (text) => h("div.state.loading", { role: "status" }, spinner(), `${text}…`);

export function emptyState(symbol, title, text, ...actions) {
  return h("div.state", null, icon(symbol), h("h2", null, title), text && h("p", null, text), actions);
}

export function errorState(title, error, retry) {
  const element = emptyState("warning", title, error.message, button("Try again", retry));
  element.role = "alert";
  return element;
}

export function notice(text, ...actions) {
  return h("div.notice", { role: "note" }, icon("warning"), h("p", null, text), actions);
}

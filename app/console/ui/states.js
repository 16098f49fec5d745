import { afterOutage } from "../api.js";
import { button, iconButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { icon } from "./icons.js";

export const spinner = () => h("span.spinner", { "aria-hidden": "true" });

export const loadingState = (text) => h("div.state.loading", { role: "status" }, spinner(), `${text}…`);

export function emptyState(symbol, title, text, ...actions) {
  return h("div.state", null, icon(symbol), h("h2", null, title), text && h("p", null, text), actions);
}

export function errorState(title, error, retry) {
  const element = emptyState("warning", title, error.message, button("Try again", retry));
  element.role = "alert";
  afterOutage(error, () => element.isConnected && retry());
  return element;
}

export function notice(text, ...actions) {
  return h("div.notice", { role: "note" }, icon("warning"), h("p", null, text), actions);
}

/** A notice of something that failed. With `dismiss` it can be closed. */
export function failureNotice(text, dismiss, ...actions) {
  const close = dismiss && iconButton("close", "Dismiss", dismiss, { kind: "quiet.square.small" });
  return h("div.notice.failure", { role: "alert" }, icon("warning"), h("p", null, text), close, actions);
}

/** Fills `element` with what `build` resolves to, showing the wait, and a failure with a way to try again. */
export async function loadInto(element, subject, build, signal) {
  setChildren(element, loadingState(`Loading ${subject}`));
  try {
    const content = await build();
    if (!signal?.aborted) setChildren(element, content);
  } catch (error) {
    const retry = () => loadInto(element, subject, build, signal);
    if (!signal?.aborted) setChildren(element, errorState(`The ${subject} did not load`, error, retry));
  }
}

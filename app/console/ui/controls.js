import { afterOutage, OUTAGE_IS_OVER } from "../api.js";
import { h, uniqueId } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** `kind` is a list of classes, such as "primary" or "quiet.small". */
export function button(label, onclick, { kind, symbol, ...attributes } = {}) {
  const selector = kind ? `button.button.${kind}` : "button.button";
  return h(selector, { type: "button", onclick, ...attributes }, symbol && icon(symbol), label);
}

export function iconButton(symbol, label, onclick, attributes) {
  return button(null, onclick, {
    kind: "quiet.square",
    symbol,
    "aria-label": label,
    title: label,
    ...attributes,
  });
}

export function submitButton(label, kind = "primary") {
  return button(label, null, { kind, type: "submit" });
}

export function labelled(label, control, hint) {
  control.id ||= uniqueId();
  const description = hint && h("p.hint", { id: uniqueId() }, hint);
  if (description) control.setAttribute("aria-describedby", description.id);
  return h("div.labelled", null, h("label", { for: control.id }, label), control, description);
}

export const option = (value, label = value) => h("option", { value }, label);

export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", null, text);

export const problemLine = () => h("p.problem", { role: "alert" });

/** Writes an error into `element`, after `lead`. An outage's message is replaced once the outage is over. */
function writeFailure(element, error, lead) {
  const words = (element.textContent = lead + error.message);
  afterOutage(error, () => {
    if (element.textContent === words) element.textContent = lead + OUTAGE_IS_OVER;
  });
}

export function toastFailure(error, lead = "", action = null) {
  const shown = toast("", { tone: "error", action });
  writeFailure(shown.firstChild, error, lead);
  return shown;
}

/** Shows a failure in its place, or as a toast if that place has closed meanwhile. */
export function showProblem(line, error, lead = "") {
  writeFailure(line, error, lead);
  if (line.checkVisibility()) line.scrollIntoView({ block: "nearest" });
  else toastFailure(error, lead);
}

/** Calls `onSearch` with the trimmed text once the typing pauses. */
export function searchBox(label, onSearch) {
  let timer;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => onSearch(input.value.trim()), 200);
  };
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  return { input, element: h("div.search", { role: "search" }, icon("search"), input) };
}

/** A form that allows one submission at a time, and shows what `onSubmit` throws above its buttons. */
export function form(fields, buttons, onSubmit) {
  const problem = problemLine();
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await onSubmit();
    } catch (error) {
      showProblem(problem, error);
    } finally {
      element.ariaBusy = null;
    }
  };
  const oninput = () => (problem.textContent = "");
  const element = h("form.form", { onsubmit, oninput }, fields, problem, h("div.buttons", null, buttons));
  return element;
}

/**
 * Wraps an action that has no place of its own to show a failure. It ignores a repeat while it runs, and its
 * failure is shown, after the words of `failing`, until it is dismissed or the action is tried again.
 */
export function reported(failing, action) {
  const running = new Set();
  let shown;
  return async (...values) => {
    const call = JSON.stringify(values);
    if (running.has(call)) return;
    running.add(call);
    shown?.remove();
    try {
      await action(...values);
    } catch (error) {
      if (error.name !== "AbortError") shown = toastFailure(error, `${failing}: `);
    } finally {
      running.delete(call);
    }
  };
}

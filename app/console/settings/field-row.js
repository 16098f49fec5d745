import { Outage } from "../api.js";
import { button, problemLine, showProblem } from "../ui/controls.js";
import { h, setChildren, uniqueId } from "../ui/dom.js";
import { INPUTS } from "./inputs.js";

const SOURCES = {
  default: "the default",
  global: "global settings",
  workspace: "the workspace",
  agent: "the agent",
  conversation: "the conversation",
};

function originOf({ source, inherited, isTried, overriddenBy, outranked }) {
  const tried = overriddenBy
    ? `, but ${SOURCES[overriddenBy]} overrides it for this conversation`
    : ", not saved";
  if (isTried) return `Being tried${tried}`;
  if (outranked) return `Set here to ${outranked}, but that of ${SOURCES[source]} is shorter`;
  return inherited ? `Inherited from ${SOURCES[source]}` : "Set here";
}

/** One field. Unless it says "Not saved" or "Being tried", its input holds the value that is in force. */
export function fieldRow(name, field, { set, reset, listModels }) {
  const { input, read, write, extra } = INPUTS[field.control](field, listModels);
  const help = h("p.hint", { id: uniqueId() }, field.help);
  const origin = h("span");
  const problem = problemLine();
  const retryLine = h("p.retry");
  const resetButton = button("Reset", resetToInherited, {
    kind: "link",
    "aria-label": `Reset ${field.label}`,
  });
  let shown;
  let isSaving = false;
  let wasRefused = false;

  function showRefusal(error, retry) {
    input.ariaInvalid = String(Boolean(error));
    wasRefused ||= Boolean(error);
    if (error)
      showProblem(problem, error, input.checkVisibility() ? "Not saved: " : `${field.label} was not saved: `);
    else problem.textContent = "";
    setChildren(retryLine, retry && button("Try again", retry, { kind: "link" }));
  }

  /** Shows the value that is in force again, in place of whatever was typed. */
  function revert() {
    showRefusal(null);
    wasRefused = false;
    write(shown.value);
  }

  async function attempt(change) {
    const typed = input.value;
    [isSaving, wasRefused] = [true, false];
    try {
      await change();
      // The server may have kept another value than it was given.
      if (input.value === typed) revert();
    } catch (error) {
      showRefusal(error, (error instanceof Outage || error.status >= 500) && (() => attempt(change)));
    } finally {
      isSaving = false;
    }
  }

  function save() {
    if (input.validity.valid) attempt(() => set(name, read()));
    else showRefusal(new Error(input.validationMessage));
  }

  function resetToInherited() {
    input.focus();
    attempt(() => reset(name));
  }

  /** An input is written only when its own field changed, so saving one never disturbs typing in another. */
  function update(setting) {
    const { inherited, isTried, outranked } = setting;
    const hasChanged = JSON.stringify(shown) !== JSON.stringify(setting);
    shown = setting;
    if (hasChanged && !isSaving) revert();
    origin.textContent = originOf(setting);
    resetButton.hidden = inherited && !outranked;
    element.classList.toggle("set-here", (!inherited || Boolean(outranked)) && !isTried);
    element.classList.toggle("tried", Boolean(isTried));
  }

  input.id = uniqueId();
  input.setAttribute("aria-describedby", help.id);
  input.addEventListener("change", save);
  input.addEventListener("input", () => showRefusal(null));
  // The browser reports no change for a value that is entered again after it was refused.
  input.addEventListener(
    "keyup",
    ({ key }) => key === "Enter" && input.matches("input") && wasRefused && !isSaving && save(),
  );
  input.addEventListener("blur", () => wasRefused && !problem.textContent && !isSaving && save());
  const element = h(
    `div.setting.${field.control}-setting`,
    { "data-field": name },
    h("label", { for: input.id }, field.label),
    help,
    h("p.origin", null, origin, resetButton),
    input,
    extra,
    problem,
    retryLine,
  );
  return { element, input, update, revert };
}

import { button, problemLine, showProblem } from "../ui/controls.js";
import { h, setChildren, uniqueId } from "../ui/dom.js";
import { INPUTS } from "./inputs.js";

const SOURCES = {
  default: "the default",
  global: "global settings",
  workspace: "the workspace",
  agent: "the agent",
};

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

  function showRefusal(words, retry) {
    input.ariaInvalid = String(Boolean(words));
    if (words)
      showProblem(
        problem,
        input.checkVisibility() ? `Not saved: ${words}` : `${field.label} was not saved: ${words}`,
      );
    else problem.textContent = "";
    setChildren(retryLine, retry && button("Try again", retry, { kind: "link" }));
  }

  async function attempt(change) {
    const typed = input.value;
    isSaving = true;
    try {
      await change();
      showRefusal(null);
      // The server may have kept another value than it was given.
      if (input.value === typed) write(shown.value);
    } catch (error) {
      const mayPass = error.status === 0 || error.status >= 500;
      showRefusal(error.message, mayPass && (() => attempt(change)));
    } finally {
      isSaving = false;
    }
  }

  function save() {
    if (input.validity.valid) attempt(() => set(name, read()));
    else showRefusal(input.validationMessage);
  }

  function resetToInherited() {
    input.focus();
    attempt(() => reset(name));
  }

  /** An input is written only when its own field changed, so saving one never disturbs typing in another. */
  function update(setting) {
    const { value, source, inherited, isTried } = setting;
    if (JSON.stringify(shown) !== JSON.stringify(setting) && !isSaving) write(value);
    shown = setting;
    origin.textContent = isTried
      ? "Being tried, not saved"
      : inherited
        ? `Inherited from ${SOURCES[source]}`
        : "Set here";
    resetButton.hidden = inherited && !isTried;
    element.classList.toggle("set-here", !inherited && !isTried);
    element.classList.toggle("tried", Boolean(isTried));
  }

  input.id = uniqueId();
  input.setAttribute("aria-describedby", help.id);
  input.addEventListener("change", save);
  // The browser reports no change for a value that is entered again after it was refused.
  input.addEventListener("keyup", ({ key }) => {
    if (key === "Enter" && input.matches("input[aria-invalid=true]") && !isSaving) save();
  });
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
  return { element, input, update };
}

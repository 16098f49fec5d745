import { button, iconButton } from "./controls.js";
import { setChildren } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

const CONFIRMATION_MS = 1500;

/** Copies with `execCommand`, since `navigator.clipboard` is missing on plain HTTP, except on loopback. */
function copyByCommand(text) {
  const fill = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

/** Copies `text`, and shows `confirmation` in `element` for a moment once it is on the clipboard. */
export async function copy(text, element, confirmation = icon("check")) {
  const copied = await navigator.clipboard?.writeText(text).then(
    () => true,
    () => false,
  );
  if (!copied && !copyByCommand(text)) {
    toast("Not copied: the browser refused the clipboard.", { tone: "error" });
  } else if (!element.classList.contains("copied")) {
    const before = [...element.childNodes];
    setChildren(element, confirmation);
    element.classList.add("copied");
    setTimeout(() => {
      setChildren(element, before);
      element.classList.remove("copied");
    }, CONFIRMATION_MS);
  }
}

export function copyButton(text, label = "Copy", kind = "quiet.small") {
  const element = button(label, () => copy(text, element, "Copied"), { kind });
  return element;
}

export function copyIconButton(label, getText) {
  const element = iconButton("copy", label, () => copy(getText(), element), { kind: "quiet.square.small" });
  return element;
}

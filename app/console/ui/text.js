import { button } from "./controls.js";
import { copyButton } from "./copy.js";
import { h, setChildren } from "./dom.js";
import { count } from "./format.js";

export const PREVIEW_CHARACTERS = 6000;

/** Draws `most` characters of a long text, and the rest on request: a tool's output can run to megabytes. */
export function clipped(element, length, most, draw) {
  const showAll = () => setChildren(element, draw(Infinity));
  if (length <= most * 1.2) showAll();
  else {
    const more = button(`Show all ${count(length, "character")}`, showAll, { kind: "small.show-all" });
    setChildren(element, draw(most), more);
  }
  return element;
}

/** The start of a text, never ending in half of a character. */
export const startOf = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, "")}…` : text;

/** A text exactly as it was typed. */
export const typedText = (text, selector = "pre.plain", most = PREVIEW_CHARACTERS) =>
  clipped(h(selector, { dir: "auto" }), text.length, most, (shown) => startOf(text, shown));

/** A block of code. Its Copy button copies all of the code, even if only the start is drawn. */
export function codeBlock(code, caption, content = typedText(code, "code")) {
  return h(
    "figure.code",
    null,
    h("figcaption", null, h("span", null, caption || "Code"), copyButton(code)),
    h("pre", { tabindex: "0" }, content),
  );
}

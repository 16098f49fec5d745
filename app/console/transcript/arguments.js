import { h } from "../ui/dom.js";
import { typedText } from "../ui/text.js";

const DEEPEST = 8;

/** A call's arguments with each value as text, or `null` if they are not a JSON object or list. */
function parse(text) {
  // A number keeps its own digits, which may be more than JavaScript holds.
  const asText = (key, value, context) =>
    typeof value === "string" || (value && typeof value === "object")
      ? value
      : (context?.source ?? `${value}`);
  try {
    return /^\s*[[{]/.test(text) ? JSON.parse(text, asText) : null;
  } catch {
    return null;
  }
}

const leaves = (value) => (typeof value === "string" ? [value] : Object.values(value).flatMap(leaves));

/** The values of a call's arguments on one line. */
export function argumentsLine(text) {
  const values = leaves(parse(text) ?? text);
  return values.map((value) => value.slice(0, 200)).join(" · ");
}

function valueView(value, depth) {
  if (typeof value === "string") return value ? typedText(value) : h("span.hint", null, "Empty");
  const entries = Object.entries(value);
  if (!entries.length || depth === DEEPEST) return typedText(JSON.stringify(value));
  const rows = entries.map(([name, item]) => [
    h("dt", null, Array.isArray(value) ? `${Number(name) + 1}.` : name),
    h("dd", null, valueView(item, depth + 1)),
  ]);
  return h("dl.arguments", null, rows);
}

/** A call's arguments by name, with their escapes undone. */
export const argumentsView = (text) => valueView(parse(text) ?? text, 0);

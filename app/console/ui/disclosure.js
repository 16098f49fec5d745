import { h } from "./dom.js";
import { icon } from "./icons.js";

const builders = new WeakMap();

/** A collapsible section. Its body is built when it is first opened, since most are never opened. */
export function disclosure(kind, symbol, heading, buildBody) {
  const element = h(`details.part.${kind}`, null, h("summary", null, icon(symbol), heading));
  builders.set(element, buildBody);
  element.addEventListener("toggle", () => fill(element));
  return element;
}

function fill(element) {
  if (builders.has(element)) element.append(h("div.part-body", null, builders.get(element)()));
  builders.delete(element);
}

/** Opens a disclosure, and builds its body immediately. */
export function unfold(element) {
  fill(element);
  element.open = true;
}

export const partTitle = (text) => h("span.part-title", null, text);
export const glimpse = (text) => h("span.glimpse", null, text.slice(0, 200));

import { h } from "./dom.js";

const MOST_MARKS = 200;
const LATIN = /[a-z0-9\u00c0-\u024f]/i;

/** Matches any of `spellings`, but not in the middle of a longer Latin word. */
export function patternOf(spellings) {
  const sources = spellings.map((spelling) => {
    const before = LATIN.test(spelling[0]) ? "(?<![a-z0-9])" : "";
    const after = LATIN.test(spelling.at(-1)) ? "(?![a-z0-9])" : "";
    return before + spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after;
  });
  return new RegExp(`(${sources.join("|") || "(?!)"})`, "i");
}

/** The pieces of a text, with each match in a `mark`. */
export function marked(text, pattern) {
  const pieces = text.split(pattern);
  return [
    ...pieces.slice(0, 2 * MOST_MARKS).map((piece, index) => (index % 2 ? h("mark", null, piece) : piece)),
    pieces.slice(2 * MOST_MARKS).join(""),
  ];
}

/** Marks the matches in what `root` holds, apart from its controls, and returns the first mark. */
export function markWithin(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    if (pattern.test(node.data) && !node.parentElement.closest("summary, button, mark"))
      node.replaceWith(...marked(node.data, pattern));
  }
  return root.querySelector("mark");
}

// Replies are parsed by the server into trees. Only the elements named here are ever built from one.

import { PATIENCE, rest } from "../api.js";
import { h } from "./dom.js";
import { clipped, codeBlock, startOf, typedText } from "./text.js";

const REQUEST_CHARACTERS = 200_000;
const PREVIEW_CHARACTERS = 12_000;
const PLAIN_TAGS = "p ul ol hr thead tbody tr strong s code".split(" ");
// The page's own headings are the first two levels.
const HEADINGS = { h1: "h3", h2: "h3", h3: "h4", h4: "h5", h5: "h6", h6: "h6" };

/** Resolves to a map from each text to its tree. A text that is too long to format has none. */
export async function formatTexts(texts, signal) {
  const batches = [];
  let room = 0;
  for (const text of new Set(texts)) {
    if (text.length > REQUEST_CHARACTERS) continue;
    if (text.length >= room) {
      batches.push([]);
      room = REQUEST_CHARACTERS;
    }
    batches.at(-1).push(text);
    room -= text.length;
  }
  const format = async (batch) => {
    const options = { method: "POST", body: { texts: batch }, patience: PATIENCE.read, signal };
    const { data } = await rest("/format", options);
    return batch.map((text, index) => [text, data[index]]);
  };
  return new Map((await Promise.all(batches.map(format))).flat());
}

function element({ tag, detail }, children) {
  if (tag === "a" && /^(https?:\/\/|mailto:)/i.test(detail))
    return h("a", { href: detail, title: detail, target: "_blank", rel: "noopener noreferrer" }, children);
  if (tag === "li") return h("li", { "data-marker": detail, dir: "auto" }, children);
  if (tag === "th" || tag === "td") return h(tag, { "data-align": detail }, children);
  if (tag === "table") return h("div.wide", { tabindex: "0" }, h("table", null, children));
  if (tag in HEADINGS) return h(HEADINGS[tag], { dir: "auto", "data-marker": detail }, children);
  if (tag === "blockquote") return h(tag, { "data-marker": detail }, children);
  return h(PLAIN_TAGS.includes(tag) ? tag : "span", { dir: tag === "p" && "auto" }, children);
}

function draw(tree, most) {
  let left = most;
  function build(node) {
    if (left <= 0) return null;
    if (typeof node === "string") {
      const shown = startOf(node, left);
      left -= node.length;
      return shown;
    }
    const children = node.children.map(build);
    return node.tag === "pre"
      ? codeBlock(node.children[0], node.detail, h("code", null, children))
      : element(node, children);
  }
  return tree.children.map(build);
}

/** A reply, formatted if it has a `tree` and else as it was typed. */
export function formattedText(text, tree, most = PREVIEW_CHARACTERS) {
  if (!tree) return typedText(text, "div.typed", most);
  return clipped(h("div.prose"), text.length, most, (shown) => draw(tree, shown));
}

import { button, copyButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { count } from "./format.js";

const PREVIEW_CHARACTERS = 6000;
const FENCE = /^ {0,3}(`{3,}|~{3,})([^`]*)$/;
const HEADING_OR_LIST = /^(#{1,6} \S.*|[-*] \S.*(?:\n(?:[-*] | +)\S.*)*)/m;
const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*)/;

/** Draws the start of a long text, and the rest on request: a tool's output can run to megabytes. */
function clipped(element, text, draw) {
  const showAll = () => setChildren(element, draw(text));
  if (text.length <= PREVIEW_CHARACTERS) showAll();
  else {
    const more = button(`Show all ${count(text.length, "character")}`, showAll, { kind: "small.show-all" });
    setChildren(element, draw(text.slice(0, PREVIEW_CHARACTERS)), more);
  }
  return element;
}

export const plainText = (text) => clipped(h("pre.plain"), text, (shown) => shown);

export function codeBlock(code, caption) {
  return h(
    "figure.code",
    null,
    h("figcaption", null, h("span", null, caption || "Code"), copyButton(code)),
    h("pre", { tabindex: "0" }, h("code", null, code)),
  );
}

function inline(text) {
  return text.split(INLINE).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece[0] === "`" ? h("code", null, piece.slice(1, -1)) : h("strong", null, piece.slice(2, -2));
  });
}

function prose(lines) {
  const block = (tag, text) => text && h(tag, { dir: "auto" }, inline(text));
  return lines
    .join("\n")
    .split(HEADING_OR_LIST)
    .map((piece, index) => {
      const text = piece.replace(/^\n+/, "").trimEnd();
      if (index % 2 === 0) return block("p", text);
      if (text[0] === "#") return block("h3", text.replace(/^#+ /, ""));
      const items = text.split(/^[-*] /m).map((item) => block("li", item.trimEnd()));
      return h("ul", null, items);
    });
}

function blocks(text) {
  const nodes = [];
  let lines = [];
  let open = null;
  const flush = () => {
    nodes.push(open ? codeBlock(lines.join("\n"), open.language) : prose(lines));
    lines = [];
  };
  for (const line of text.split(/\r?\n/)) {
    const [, fence, info] = line.match(FENCE) ?? [];
    if (fence && (!open || (fence.startsWith(open.fence) && !info.trim()))) {
      flush();
      open = open ? null : { fence, language: info.trim() };
    } else lines.push(line);
  }
  flush();
  return nodes;
}

/** Code, headings, bullets and **bold** are set apart. All else, links and HTML included, is shown as typed. */
export function richText(text, { whole = false } = {}) {
  return whole ? h("div.prose", null, blocks(text)) : clipped(h("div.prose"), text, blocks);
}

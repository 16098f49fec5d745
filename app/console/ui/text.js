import { button, copyButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { count } from "./format.js";

const PREVIEW_CHARACTERS = 6000;
const FENCE = /^ {0,3}(`{3,}|~{3,})([^`]*)$/;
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

function paragraph(lines) {
  const text = lines.join("\n").replace(/^\n+/, "").trimEnd();
  const pieces = text.split(INLINE).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece[0] === "`" ? h("code", null, piece.slice(1, -1)) : h("strong", null, piece.slice(2, -2));
  });
  return text && h("p", { dir: "auto" }, pieces);
}

function blocks(text) {
  const nodes = [];
  let lines = [];
  let open = null;
  const flush = () => {
    nodes.push(open ? codeBlock(lines.join("\n"), open.language) : paragraph(lines));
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

/** Fenced code, `code` and **bold** are set apart. All else, links and HTML included, is shown as typed. */
export function richText(text, { whole = false } = {}) {
  return whole ? h("div.prose", null, blocks(text)) : clipped(h("div.prose"), text, blocks);
}

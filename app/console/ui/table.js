import { h } from "./dom.js";

/** A table whose first column names each row. With the kind "figures", the others hold numbers. */
export function table(kind, headings, rows) {
  const line = (tag, cells) =>
    h(
      "tr",
      null,
      cells.map((cell) => h(tag, null, cell)),
    );
  return h(
    `table.table.${kind}`,
    null,
    h("thead", null, line("th", headings)),
    h(
      "tbody",
      null,
      rows.map((cells) => line("td", cells)),
    ),
  );
}

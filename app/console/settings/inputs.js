import { option } from "../ui/controls.js";
import { h, setChildren, uniqueId } from "../ui/dom.js";

// Each kind of input gives its element, and `read` and `write` in the API's own values.

function textual(input, { parse = (text) => text, format = (value) => value } = {}) {
  return {
    input,
    read: () => (input.value.trim() ? parse(input.value) : null),
    write: (value) => (input.value = value === null ? "" : format(value)),
  };
}

export const INPUTS = {
  switch() {
    const input = h("input", { type: "checkbox", role: "switch" });
    return { input, read: () => input.checked, write: (value) => (input.checked = value) };
  },

  choice: ({ choices }) =>
    textual(
      h(
        "select",
        null,
        Object.entries(choices).map((choice) => option(...choice)),
      ),
    ),

  number: ({ min, empty }) =>
    textual(h("input", { type: "number", min, step: 1, placeholder: empty, required: !empty }), {
      parse: Number,
    }),

  percent: () =>
    textual(h("input", { type: "number", min: 0, max: 100, step: "any", required: true }), {
      parse: (text) => Number(`${Number(text)}e-2`),
      format: (value) => Number((value * 100).toFixed(4)),
    }),

  text: () => textual(h("textarea", { rows: 6, required: true })),

  model({ empty }, listModels) {
    const suggestions = h("datalist", { id: uniqueId() });
    const input = h("input", {
      list: suggestions.id,
      placeholder: empty,
      autocomplete: "off",
      spellcheck: "false",
    });
    const suggest = async () =>
      setChildren(
        suggestions,
        (await listModels()).map((name) => option(name)),
      );
    input.addEventListener("focus", suggest, { once: true });
    return { ...textual(input, { parse: (text) => text.trim() }), extra: suggestions };
  },
};

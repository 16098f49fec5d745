import { option } from "../ui/controls.js";
import { h, setChildren, uniqueId } from "../ui/dom.js";

// Each kind of input returns its element, and `read` and `write` functions that use the API's own values.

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

  maybe: () =>
    textual(h("select", null, option("", "Automatic"), option("true", "On"), option("false", "Off")), {
      parse: JSON.parse,
    }),

  lines() {
    const input = h("textarea", { rows: 3, spellcheck: "false", placeholder: "None" });
    const read = () =>
      input.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    return { input, read, write: (names) => (input.value = names.join("\n")) };
  },

  number: ({ min, empty }) =>
    textual(h("input", { type: "number", min, step: 1, placeholder: empty, required: !empty }), {
      parse: Number,
    }),

  days: ({ empty }) =>
    textual(h("input", { type: "number", min: 0, step: "any", placeholder: empty }), { parse: Number }),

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
    const note = h("p.hint", { role: "status" });
    async function suggest() {
      if (suggestions.children.length) return;
      try {
        setChildren(
          suggestions,
          (await listModels()).map((name) => option(name)),
        );
        note.textContent = "";
      } catch (error) {
        note.textContent = `The model list did not load: ${error.message}`;
      }
    }
    input.addEventListener("focus", suggest);
    return { ...textual(input, { parse: (text) => text.trim() }), extra: [suggestions, note] };
  },
};

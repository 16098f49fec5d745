function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, value);
  }
  setChildren(element, children);
  return element;
}

/** Builds an element: `h("p.note", { title }, "text")`. Strings become text nodes, never markup. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Like `replaceChildren`, but it flattens arrays and skips `false`, `null` and empty strings. */
export function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
}

let lastId = 0;

export const uniqueId = () => `id-${++lastId}`;

const drawn = new WeakMap();

/**
 * Makes `items` the children of `parent`. An item, `{ key, state, build, update }`, is touched only when its
 * state differs, so that polling does not disturb focus, selected text or an open disclosure. It is then
 * built again, unless it has an `update` to change its node in place.
 */
export function reconcile(parent, items) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  const focused = document.activeElement;
  let focusedKey;

  for (const { key, state, build, update } of items) {
    const signature = JSON.stringify(state);
    const old = before.get(key);
    if (old?.node.contains(focused)) focusedKey = key;
    const isStale = old && old.signature !== signature;
    if (isStale) update?.(old.node);
    after.set(key, { signature, node: old && (update || !isStale) ? old.node : build() });
  }
  for (const [key, { node }] of before) if (after.get(key)?.node !== node) node.remove();

  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);

  if (focusedKey !== undefined && document.activeElement !== focused) {
    const target = focused.isConnected ? focused : after.get(focusedKey).node.querySelector("a, button");
    target?.focus({ preventScroll: true });
  }
}

/** Up, Down, Home and End move the focus among the elements of `container` that match `selector`. */
export function arrowKeys(container, selector) {
  container.addEventListener("keydown", (event) => {
    const items = [...container.querySelectorAll(selector)];
    const at = items.indexOf(document.activeElement);
    const to = { ArrowDown: (at + 1) % items.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined || at < 0) return;
    event.preventDefault();
    items.at(to).focus();
  });
}

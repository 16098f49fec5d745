// What the tab remembers across reloads: drafts, unsent messages and dismissed notices.

const PREFIX = "cutline.memory.";
// Holds what the browser's storage has no room for, until the page is reloaded.
const held = new Map();

export function remembered(key) {
  return held.has(key) ? held.get(key) : JSON.parse(sessionStorage.getItem(PREFIX + key));
}

/** An empty value forgets the key. */
export function remember(key, value) {
  held.delete(key);
  sessionStorage.removeItem(PREFIX + key);
  try {
    if (value) sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    held.set(key, value);
  }
}

/** Keeps what is typed in `input` under `key`, and starts it with what was kept. Returns `forget`. */
export function keepDraft(input, key) {
  input.value = remembered(key) ?? input.value;
  input.addEventListener("input", () => remember(key, input.value));
  return () => remember(key, null);
}

// What the tab remembers across reloads: drafts, unsent messages and dismissed notices.

const PREFIX = "cutline.memory.";
// Holds what the browser's storage has no room for, until the page is reloaded.
const held = new Map();
let isClosed = false;

export function remembered(key) {
  return held.has(key) ? held.get(key) : JSON.parse(sessionStorage.getItem(PREFIX + key));
}

/** Stores `value` under `key`. An empty value deletes the key. */
export function remember(key, value) {
  held.delete(key);
  sessionStorage.removeItem(PREFIX + key);
  try {
    if (value && !isClosed) sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    held.set(key, value);
  }
}

const storedKeys = () =>
  Object.keys(sessionStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => key.slice(PREFIX.length));

/** Whether any text that a person has typed is still unsent or unsaved. */
export const holdsWork = () =>
  [...storedKeys(), ...held.keys()].some((key) => /^(draft|sending|summary|trial) /.test(key));

export function forgetAll() {
  for (const key of [...storedKeys(), ...held.keys()]) remember(key, null);
}

/**
 * Clears the tab's storage and reloads. Nothing is stored while the page unloads, so the next user sees
 * nothing.
 */
export function startAfresh() {
  if (isClosed) return;
  isClosed = true;
  forgetAll();
  location.reload();
}

export const isStartingAfresh = () => isClosed;

/** Keeps what is typed in `input` under `key`, and starts it with what was kept. Returns `forget`. */
export function keepDraft(input, key) {
  input.value = remembered(key) ?? input.value;
  input.addEventListener("input", () => remember(key, input.value));
  return () => remember(key, null);
}

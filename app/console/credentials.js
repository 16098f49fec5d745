const STORAGE_NAME = "cutline.key";

/** Cutline's own key lasts as long as the tab. A provider's key is only ever held in memory. */
export const credentials = {
  provider: "",

  get key() {
    return sessionStorage.getItem(STORAGE_NAME);
  },

  set key(value) {
    if (value === null) sessionStorage.removeItem(STORAGE_NAME);
    else sessionStorage.setItem(STORAGE_NAME, value);
  },
};

/** `fetch` throws on other characters in a header, which would read as a network failure. */
export const KEY_INPUT = {
  type: "password",
  autocomplete: "off",
  pattern: "\\s*[!-~]+\\s*",
  title: "A key has no spaces or accented characters",
};

/** Headers for a call that may reach the upstream, in the form that `api` expects. */
export function upstreamHeaders(api) {
  const { provider } = credentials;
  if (api === "messages") {
    return { "anthropic-version": "2023-06-01", ...(provider && { "x-api-key": provider }) };
  }
  return provider ? { Authorization: `Bearer ${provider}` } : {};
}

import { credentials } from "./credentials.js";

const REST_ROOT = "/api/v1";
const LONGEST_PAGE = 1000;

export const NAME_INPUT = {
  required: true,
  pattern: "(?!\\.+$)[A-Za-z0-9._:@\\-]{1,200}",
  title: "Letters, digits and . _ : @ -",
  autocomplete: "off",
  spellcheck: "false",
};

export class ApiError extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const workspacePath = (workspace) => `/workspaces/${encodeURIComponent(workspace)}`;
export const agentPath = (workspace, agent) =>
  `${workspacePath(workspace)}/agents/${encodeURIComponent(agent)}`;
export const conversationPath = (workspace, id) =>
  `${workspacePath(workspace)}/conversations/${encodeURIComponent(id)}`;

let signedOut = () => {};

export function onSignedOut(callback) {
  signedOut = callback;
}

/** Resolves to a successful response. Empty `query` values are left out. */
export async function request(path, { method = "GET", query = {}, body, headers, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  const response = await fetch(search.size ? `${path}?${search}` : path, {
    method,
    signal,
    cache: "no-store",
    body: JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(credentials.key && { Authorization: `Bearer ${credentials.key}` }),
      ...headers,
    },
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError("Cutline cannot be reached.");
  });
  if (response.ok) return response;

  // Only on a REST route is a 401 about Cutline's key: the proxy also relays the upstream's.
  if (response.status === 401 && path.startsWith(REST_ROOT)) signedOut();
  const detail = (await response.json().catch(() => null))?.error;
  throw new ApiError(
    detail?.message ?? `The server answered ${response.status}.`,
    response.status,
    detail?.code,
  );
}

export async function rest(path, options) {
  const response = await request(REST_ROOT + path, options);
  return response.status === 204 ? null : response.json();
}

export async function restFile(path) {
  return (await request(REST_ROOT + path)).blob();
}

/** Every page of a list. For the short ones: workspaces, agents and keys. */
export async function restAll(path) {
  const items = [];
  let cursor = null;
  do {
    const page = await rest(path, { query: { limit: LONGEST_PAGE, cursor } });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

import { credentials, upstreamHeaders } from "./credentials.js";
import { errorWords, inPlainWords } from "./error-words.js";

const REST_ROOT = "/api/v1";
const LONGEST_PAGE = 1000;
const RECOVERY_POLL_MS = 4000;

/** How long a request may go unanswered, in ms. A write may wait for a summary or for the database. */
export const PATIENCE = { read: 10_000, write: 60_000, long: 180_000 };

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

export class Outage extends ApiError {}

export const OUTAGE_IS_OVER = "Cutline was out of reach, and is back. Try again.";

let recovery = null;

async function serviceReturns() {
  const isReady = () =>
    fetch("/readyz", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE.read) }).then(
      ({ ok }) => ok,
      () => false,
    );
  do await new Promise((resolve) => setTimeout(resolve, RECOVERY_POLL_MS));
  while (!(await isReady()));
  recovery = null;
}

/** If `error` is an outage, calls `onEnd` once the service is back, so that its message need not stay. */
export function afterOutage(error, onEnd) {
  if (error instanceof Outage) (recovery ??= serviceReturns()).then(onEnd);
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

/** A query string. Empty values are left out, and a list repeats its name. */
export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const search = new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""));
  return search.size ? `?${search}` : "";
}

async function refusal(response, isOwn) {
  const body = await response.text();
  let parsed;
  try {
    parsed = JSON.parse(body);
  } catch {
    parsed = body;
  }
  const { status } = response;
  const { code, param } = parsed?.error ?? {};
  const words = errorWords(parsed) ?? `The server answered ${status}, and gave no reason.`;
  // On a REST route, an error that is not in Cutline's envelope comes from a gateway in front of it.
  if (code === "database_unavailable" || (isOwn && status >= 502 && !parsed?.error))
    return new Outage(words, status, code);
  return new ApiError(isOwn ? inPlainWords(words, param) : words, status, code);
}

/**
 * Resolves to what `read` makes of a successful response. Every failure but an abort by `signal` is an
 * `ApiError` in plain words. With `api`, the provider's key goes along in the form that this API expects.
 */
export async function request(path, options, read = (response) => response.json()) {
  const { method = "GET", query = {}, body, headers, signal, api } = options;
  const { patience = method === "GET" ? PATIENCE.read : PATIENCE.write } = options;
  const late = new AbortController();
  const timer = patience && setTimeout(() => late.abort(), patience);
  let hasAnswered = false;
  try {
    const response = await fetch(path + queryString(query), {
      method,
      signal: AbortSignal.any([late.signal, signal].filter(Boolean)),
      cache: "no-store",
      body: JSON.stringify(body),
      headers: {
        ...(body && { "Content-Type": "application/json" }),
        ...(credentials.key && { Authorization: `Bearer ${credentials.key}` }),
        ...(api && upstreamHeaders(api)),
        ...headers,
      },
    });
    hasAnswered = true;
    if (response.ok) return await read(response);
    // Only on a REST route is a 401 about Cutline's key: the proxy also relays the upstream's.
    if (response.status === 401 && path.startsWith(REST_ROOT)) signedOut();
    throw await refusal(response, path.startsWith(REST_ROOT));
  } catch (error) {
    if (error instanceof ApiError || signal?.aborted) throw error;
    if (late.signal.aborted) throw new Outage("Cutline is not answering.", 0, "late");
    if (error instanceof SyntaxError) throw new ApiError("The answer could not be read.");
    throw new Outage(hasAnswered ? "The connection to Cutline broke off." : "Cutline cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
}

export const rest = (path, options = {}) =>
  request(REST_ROOT + path, options, (response) => (response.status === 204 ? null : response.json()));

export const restFile = (path) =>
  request(REST_ROOT + path, { patience: PATIENCE.long }, (response) => response.blob());

/** A list's first `most` items, and whether there are more. */
export async function restList(path, { most = Infinity, query, signal } = {}) {
  const items = [];
  let cursor = null;
  do {
    const limit = Math.min(most - items.length, LONGEST_PAGE);
    const page = await rest(path, { query: { ...query, limit, cursor }, signal });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return { items, hasMore: Boolean(cursor) };
}

/** The routes of one conversation. Any change may start a summary, so each carries the provider's key. */
export class ConversationRoutes {
  api = "chat";

  constructor(workspace, id, signal) {
    Object.assign(this, { workspace, id, signal, path: conversationPath(workspace, id) });
  }

  get(suffix, query, options) {
    return rest(this.path + suffix, { query, signal: this.signal, ...options });
  }

  send(method, suffix, body, options) {
    return rest(this.path + suffix, { method, body, api: this.api, ...options });
  }
}

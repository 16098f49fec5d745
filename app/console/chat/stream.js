import { ApiError, request } from "../api.js";
import { errorWords } from "../error-words.js";
import { DIALECTS, errorOf } from "./dialects.js";

/** Yields each server-sent event as an object. An event of plain text counts only if it is an error. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let done = false; !done;) {
    const chunk = await reader.read();
    done = chunk.done;
    const blocks = (unfinished + (chunk.value ?? "")).split(/\r?\n\r?\n|\r\r/);
    unfinished = done ? "" : blocks.pop();
    for (const block of blocks) {
      const data = [...block.matchAll(/(?:^|[\r\n])data:([^\r\n]*)/g)]
        .map(([, line]) => line.trim())
        .join("\n");
      const event = data.startsWith("{") ? JSON.parse(data) : { message: data };
      yield /^event: ?error$/m.test(block) ? { ...event, type: "error" } : event;
    }
  }
}

export const scopeHeaders = ({ workspace, agent }) => ({
  "X-Workspace": workspace,
  ...(agent && { "X-Agent": agent }),
});

export const requestBody = (target, model, text) => ({
  model,
  stream: true,
  ...DIALECTS[target.api].body(text, target.contextWindow),
});

/** Sends `body` to the `target` conversation through the proxy. `onEvent` gets each event's text, if any. */
export function streamReply(target, { body, key, signal, onEvent }) {
  const dialect = DIALECTS[target.api];

  async function read(response) {
    if (response.headers.get("Content-Type")?.includes("json")) {
      const whole = (await response.json()) ?? {};
      if (dialect.replyIn(whole)?.length) return;
      throw new ApiError(errorOf(whole) ?? errorWords(whole) ?? "The upstream’s answer held no reply.");
    }
    for await (const event of events(response)) {
      const error = errorOf(event);
      if (error) throw new ApiError(error);
      onEvent(dialect.textOf(event) || "");
    }
  }

  const headers = {
    ...scopeHeaders(target),
    "X-Conversation-Id": target.id,
    "X-History": "append",
    "Idempotency-Key": key,
  };
  // A model may think for minutes, so only the user ends the wait.
  return request(dialect.path, { method: "POST", api: target.api, headers, body, signal, patience: 0 }, read);
}

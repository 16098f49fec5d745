import { ApiError, request } from "../api.js";
import { upstreamHeaders } from "../credentials.js";
import { DIALECTS, errorOf } from "./dialects.js";

/** Yields the JSON data of each server-sent event. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (unfinished + chunk.value).split(/\r?\n\r?\n/);
    unfinished = blocks.pop();
    for (const block of blocks) {
      const lines = block.split(/\r?\n/).filter((line) => line.startsWith("data:"));
      const data = lines.map((line) => line.slice("data:".length).trim()).join("\n");
      if (data && data !== "[DONE]") yield JSON.parse(data);
    }
  }
}

export function scopeHeaders({ workspace, agent, api }) {
  return { "X-Workspace": workspace, ...(agent && { "X-Agent": agent }), ...upstreamHeaders(api) };
}

/** Adds `text` to the `target` conversation through the proxy, and yields the reply as it arrives. */
export async function* streamReply(target, model, text, signal) {
  const dialect = DIALECTS[target.api];
  const response = await request(dialect.path, {
    method: "POST",
    headers: { ...scopeHeaders(target), "X-Conversation-Id": target.id, "X-History": "append" },
    body: { model, stream: true, ...dialect.body(text, target.contextWindow) },
    signal,
  });
  for await (const event of events(response)) {
    const error = errorOf(event);
    if (error) throw new ApiError(error);
    yield dialect.textOf(event) || "";
  }
}

// How to send one user message, and read the reply, in each API.

import { errorWords } from "../error-words.js";

const LONGEST_REPLY = 4096;

const userMessage = (text) => [{ role: "user", content: text }];

/** Mistral sends a list of blocks where the others send a string. */
const textIn = (content) => (Array.isArray(content) ? content.map(({ text }) => text).join("") : content);

/** `textOf` reads one streamed event. `replyIn` returns the reply of a server that ignored `stream`. */
export const DIALECTS = {
  chat: {
    path: "/v1/chat/completions",
    body: (text) => ({ messages: userMessage(text) }),
    textOf({ choices }) {
      const delta = choices?.find(({ index }) => !index)?.delta;
      return textIn(delta?.content) || delta?.refusal;
    },
    replyIn: (body) => body.choices,
  },
  responses: {
    path: "/v1/responses",
    body: (text) => ({ input: userMessage(text) }),
    textOf: ({ type, delta }) =>
      ["response.output_text.delta", "response.refusal.delta"].includes(type) && delta,
    replyIn: (body) => body.output,
  },
  messages: {
    path: "/v1/messages",
    // This API demands a cap, and some servers refuse one that leaves the prompt too little of the window.
    body: (text, contextWindow) => ({
      messages: userMessage(text),
      max_tokens: Math.min(LONGEST_REPLY, Math.ceil((contextWindow ?? LONGEST_REPLY) / 4)),
    }),
    textOf: (event) => event.type === "content_block_delta" && event.delta?.text,
    replyIn: (body) => body.content,
  },
};

/** The words of an event or a body that reports an error, in any of the three APIs. */
export function errorOf(event) {
  const inChoice = event.choices?.find(({ error }) => error)?.error;
  const error = event.error ?? event.response?.error ?? inChoice ?? (event.type === "error" ? event : null);
  return error && (errorWords(error) ?? "The reply failed, and the upstream gave no reason.");
}

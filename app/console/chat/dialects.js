// How to send one user message, and read the streamed reply, in each API.

const LONGEST_REPLY = 4096;

const userMessage = (text) => [{ role: "user", content: text }];

export const DIALECTS = {
  chat: {
    path: "/v1/chat/completions",
    body: (text) => ({ messages: userMessage(text) }),
    textOf: (event) => event.choices?.[0]?.delta?.content,
  },
  responses: {
    path: "/v1/responses",
    body: (text) => ({ input: userMessage(text) }),
    textOf: (event) => event.type === "response.output_text.delta" && event.delta,
  },
  messages: {
    path: "/v1/messages",
    // This API demands a cap, and some servers refuse one that leaves the prompt too little of the window.
    body: (text, contextWindow) => ({
      messages: userMessage(text),
      max_tokens: Math.min(LONGEST_REPLY, Math.ceil((contextWindow ?? LONGEST_REPLY) / 4)),
    }),
    textOf: (event) => event.type === "content_block_delta" && event.delta.text,
  },
};

/** The message of an error event, in any of the three APIs. */
export function errorOf(event) {
  const error = event.error ?? event.response?.error ?? (event.type === "error" ? event : null);
  return error && (error.message ?? "The reply failed.");
}

const LONGEST_WORDS = 600;
const FIELDS = ["error", "message", "msg", "detail", "errors", "title"];

/** Of a gateway's error page, the words of its title. */
const withoutPage = (text) =>
  /^\s*<(!doctype|html)/i.test(text) ? (text.match(/<(?:title|h1)[^>]*>([^<]*)/i)?.[1] ?? "") : text;

/** The sentence in an error's body, whichever shape its server gives it, or `null` if there is none. */
export function errorWords(body) {
  if (typeof body === "string") {
    const text = withoutPage(body).trim();
    return (text.length > LONGEST_WORDS ? `${text.slice(0, LONGEST_WORDS)}…` : text) || null;
  }
  if (Array.isArray(body)) return body.map(errorWords).filter(Boolean).join(" ") || null;
  if (!body || typeof body !== "object") return null;
  const words = FIELDS.map((field) => errorWords(body[field])).find(Boolean) ?? errorWords(body.code);
  // OpenRouter says only that the provider failed, and keeps the provider's own words here.
  return [words, errorWords(body.metadata?.raw)].filter(Boolean).join(": ") || null;
}

import { POLICY_FIELDS } from "./settings/fields.js";

const LONGEST_WORDS = 600;
const FIELDS = ["error", "message", "msg", "detail", "errors", "title"];
/** What the console calls the fields that the API names in its errors. */
const LABELS = {
  ...Object.fromEntries(Object.entries(POLICY_FIELDS).map(([name, { label }]) => [name, label])),
  keep_steps: "Steps to leave in the last turn",
  expires_at: "Expires",
  monthly_usd: "Monthly budget",
  models: "Models",
  days: POLICY_FIELDS.retention_days.label,
};
const NOUNS = { q: "The search", focus: "What to hold on to", text: "The text" };

/** Rewords one of Cutline's own errors, which names fields as the API spells them. */
export function inPlainWords(message, param) {
  const name = param?.split(".")[0];
  const subject = name in LABELS ? `“${LABELS[name]}”` : (NOUNS[name] ?? `The ${name?.replaceAll("_", " ")}`);
  const sentence = message.startsWith(`${param}: `)
    ? `${subject} ${message.slice(param.length + 2)}.`
    : message;
  return sentence.replace(/`(\w+)`|\b[a-z]+(?:_[a-z]+)+\b/g, (found, quoted) =>
    quoted || found in LABELS ? `“${LABELS[quoted ?? found] ?? quoted}”` : found,
  );
}

/** Of a gateway's error page, the words of its title. */
const withoutPage = (text) =>
  /^\s*<(!doctype|\?xml|html|head|body|h1)/i.test(text)
    ? (text.match(/<(?:title|h1)[^>]*>([^<]*)/i)?.[1] ?? "")
    : text;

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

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

/** Of a gateway's error page, the words of its title, or else all its words. */
function wordsOfPage(text) {
  // Parsing a page's styles would break the content security policy, so only its entities are left to parse.
  const title = text.match(/<(?:title|h1)[^>]*>([^<]+)/i)?.[1];
  const words = title ?? text.replace(/<(script|style)[^]*?<\/\1>|<!--[^]*?-->|<[^<>]*>/gi, " ");
  const page = new DOMParser().parseFromString(words.replaceAll("<", "&lt;"), "text/html");
  return page.body.textContent.replace(/\s+/g, " ");
}

function wordsIn(value) {
  if (typeof value === "string") {
    // A sentence in JSON may quote a tag, so only a whole page is taken for one there.
    const text = (/^\s*<([!?]|html|head|body|h1)/i.test(value) ? wordsOfPage(value) : value).trim();
    return (text.length > LONGEST_WORDS ? `${text.slice(0, LONGEST_WORDS)}…` : text) || null;
  }
  if (Array.isArray(value)) return value.map(wordsIn).filter(Boolean).join(" ") || null;
  if (!value || typeof value !== "object") return null;
  const words = FIELDS.map((field) => wordsIn(value[field])).find(Boolean) ?? wordsIn(value.code);
  // OpenRouter says only that the provider failed, and keeps the provider's own words here.
  return [words, wordsIn(value.metadata?.raw)].filter(Boolean).join(": ") || null;
}

/** The sentence in an error's body, whichever shape its server gives it, or `null` if there is none. */
export const errorWords = (body) =>
  wordsIn(typeof body === "string" && /^\s*</.test(body) ? wordsOfPage(body) : body);

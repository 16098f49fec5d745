import { h } from "./dom.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const API_NAMES = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };
export const SPEAKERS = { user: "User", assistant: "Assistant", tool: "Tool", system: "System" };

const CLIENT_NAMES = { "claude-code": "Claude Code", codex: "Codex", "open-webui": "Open WebUI" };

export const clientName = (client) => CLIENT_NAMES[client] ?? client;

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

/** A conversation's length, over all its chapters. */
export const lengthOf = ({ turns, earlier_turns, chapters }) =>
  count(turns + earlier_turns, "turn") + (chapters > 1 ? ` in ${number(chapters)} chapters` : "");

/** Small sums keep enough digits to tell them apart. */
export function dollars(value) {
  const digits = value && Math.abs(value) < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export const share = (value) => `${Math.round(value * 100)}%`;

export function ago(timestamp) {
  const elapsed = Date.now() - new Date(timestamp);
  if (elapsed < MINUTE) return "now";
  if (elapsed < HOUR) return `${Math.floor(elapsed / MINUTE)} min`;
  if (elapsed < DAY) return `${Math.floor(elapsed / HOUR)} h`;
  return new Date(timestamp).toLocaleDateString(undefined, { month: "short", day: "numeric" });
}

export function time(timestamp, text) {
  const full = new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: timestamp, title: full }, text ?? full);
}

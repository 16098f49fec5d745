import { h } from "./dom.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const API_NAMES = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };
export const SPEAKERS = { user: "User", assistant: "Assistant", tool: "Tool", system: "System" };

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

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

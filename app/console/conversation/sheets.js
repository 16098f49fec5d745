// The sheets that a conversation's facts open.

import { restList, workspacePath } from "../api.js";
import { conversationLink } from "../routes.js";
import { openDialog, openSheet } from "../ui/dialog.js";
import { disclosure, glimpse, partTitle } from "../ui/disclosure.js";
import { h } from "../ui/dom.js";
import { count, lengthOf, number, time } from "../ui/format.js";
import { codeBlock, typedText } from "../ui/text.js";

const MOST_LISTED = 200;
const SIDE_KINDS = {
  title: "Title",
  suggestion: "Suggestion",
  question: "Side question",
  summary: "The client’s own summary",
  warm_up: "Cache warm-up",
};

const about = (text) => h("p.hint", null, text);
const cutShort = (hasMore) => hasMore && about(`These are the newest ${MOST_LISTED}.`);

function linkRow(href, title, detail) {
  const onclick = ({ target }) => target.closest("dialog").close();
  return h("a.result-row", { href, onclick }, h("span", null, title), h("span.result-source", null, detail));
}

export function openInstructions(routes) {
  openSheet("Instructions", "instructions", async () => {
    const { data } = await routes.get("/instructions");
    return [
      about("As the latest request gave them. They are sent with every request, and no cut touches them."),
      data.map((text) => codeBlock(text, count(text.length, "character"), typedText(text, "div.plain"))),
    ];
  });
}

export function openChapters({ workspace, id }, chapters) {
  const row = (chapter) =>
    linkRow(
      conversationLink(workspace, id, { chapter, message: 0 }),
      `Chapter ${chapter}`,
      chapter === chapters ? "What the client holds now" : "Stored and searchable, but no longer sent",
    );
  const rows = Array.from({ length: chapters }, (_, index) => row(index + 1));
  const words = "A chapter begins each time that the client compacts its own history.";
  openDialog("Chapters", [about(words), h("div", null, rows)], "sheet");
}

export function openSubagents({ workspace, id }) {
  openSheet("Subagents", "subagents", async () => {
    const options = { most: MOST_LISTED, query: { parent_id: id } };
    const { items, hasMore } = await restList(`${workspacePath(workspace)}/conversations`, options);
    const row = (child) =>
      linkRow(conversationLink(workspace, child.id), child.title || child.id, [
        `${lengthOf(child)} ·`,
        time(child.updated_at),
      ]);
    return [
      about("Tasks that this agent handed off. Each is a conversation with a context of its own."),
      h("div", null, items.map(row)),
      cutShort(hasMore),
    ];
  });
}

function sideRequestView({ kind, model, created_at, prompt_tokens, completion_tokens, question, answer }) {
  const title = SIDE_KINDS[kind] ?? "Other";
  const tokens =
    prompt_tokens !== null && `${number(prompt_tokens)} tokens in, ${number(completion_tokens ?? 0)} out`;
  const said = (label, text) => text && [h("h3", null, label), typedText(text)];
  return disclosure("side", "chat", [partTitle(title), glimpse(answer || question || "")], () => [
    h("p.hint", null, [model, tokens, ""].filter((each) => each !== false).join(" · "), time(created_at)),
    said("The start of the question", question),
    said("The start of the answer", answer),
  ]);
}

export function openSideRequests(routes) {
  openSheet("Side requests", "side requests", async () => {
    const { items, hasMore } = await restList(`${routes.path}/side_requests`, { most: MOST_LISTED });
    return [
      about(
        "What the client asked for its own use, such as a title. They count in the cost, but are no part of the transcript.",
      ),
      items.map(sideRequestView),
      cutShort(hasMore),
    ];
  });
}

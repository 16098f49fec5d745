import { rest, workspacePath } from "../api.js";
import { costLine, openCost } from "../money/cost.js";
import { conversationLink } from "../routes.js";
import { button } from "../ui/controls.js";
import { h, reconcile } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { openChapters, openInstructions, openSideRequests, openSubagents } from "./sheets.js";

const MOST_COUNTED = 20;

const counted = ({ data, next_cursor }, noun) =>
  data.length > 0 && (next_cursor ? `${data.length}+ ${noun}s` : count(data.length, noun));

/** A row of facts about a conversation, apart from its messages. Each opens to show more. */
export function conversationFacts(routes) {
  const { workspace, id, signal } = routes;
  const element = h("div.facts");
  let shown = null;
  let cost, instructions, sideRequests, subagents;

  function draw() {
    const { parent_id, chapters } = shown.conversation;
    const fact = (symbol, label, open) =>
      label && {
        key: symbol,
        state: label,
        build: () => button(label, open, { kind: "quiet.small", symbol }),
      };
    const parent = parent_id && {
      key: "parent",
      build: () =>
        h(
          "a.button.quiet.small",
          { href: conversationLink(workspace, parent_id) },
          icon("back"),
          "Subagent: open its parent",
        ),
    };
    const facts = [
      parent,
      fact("chart", costLine(cost, { chapters, subagents: subagents.data.length }), () => openCost(routes)),
      fact("file", instructions.data.length > 0 && "Instructions", () => openInstructions(routes)),
      fact("book", chapters > 1 && `Chapter ${shown.past?.chapter ?? chapters} of ${chapters}`, () =>
        openChapters(routes, chapters),
      ),
      fact("branch", counted(subagents, "subagent"), () => openSubagents(routes)),
      fact("chat", counted(sideRequests, "side request"), () => openSideRequests(routes)),
    ];
    reconcile(element, facts.filter(Boolean));
  }

  async function update(state) {
    const hasChanged = state !== shown;
    if (hasChanged) {
      [cost, instructions, sideRequests] = await Promise.all([
        routes.get("/cost"),
        instructions?.data.length ? instructions : routes.get("/instructions"),
        routes.get("/side_requests", { limit: MOST_COUNTED }),
      ]);
    }
    // A known client can start a subagent, which changes nothing in this conversation until it ends.
    if (!hasChanged && !state.conversation.client) return;
    const query = { parent_id: id, limit: MOST_COUNTED };
    subagents = await rest(`${workspacePath(workspace)}/conversations`, { query, signal });
    shown = state;
    draw();
  }

  return { element, update };
}

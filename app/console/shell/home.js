import { newConversationLink } from "../routes.js";
import { codeBlock } from "../ui/text.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

export function home({ access, workspace }) {
  const scope = workspace === "default" || access.workspace ? "" : `/w/${workspace}/a/default`;
  const element = h(
    "div.welcome",
    null,
    h("img", { src: "/console/icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", null, "See what the model still sees"),
    h(
      "p",
      null,
      "Cutline keeps every conversation whole, and draws a line where the model’s context begins.",
    ),
    h("a.button.primary", { href: newConversationLink(workspace) }, icon("chat"), "Start a conversation"),
    h("p.hint", null, "Or point an OpenAI client here, and its conversations appear in the list."),
    codeBlock(`${location.origin}${scope}/v1`, "Base URL"),
  );
  return { element };
}

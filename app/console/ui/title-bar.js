import { workspaceLink } from "../routes.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** The bar at the top of a view. Its back link shows only when the conversation list is off the screen. */
export function titleBar(workspace, heading, ...controls) {
  const back = h(
    "a.button.quiet.square.back",
    { href: workspaceLink(workspace), "aria-label": "All conversations" },
    icon("back"),
  );
  return h("header.title-bar", null, back, h("div.heading", null, heading), controls);
}

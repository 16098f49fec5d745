// The address lives in the fragment, so the server has one page to serve and any view can be linked to.
// It holds the list's filters too, so that Reload and Back keep them.

import { queryString } from "./api.js";

export const FILTERS = ["q", "agent", "client", "project", "user"];
const ROUTE = /^#\/w\/([^/?]+)(?:\/(new|spend)|\/c\/([^/?]+))?(?:\?(.*))?$/;

export function currentRoute() {
  const [, workspace, page, id, search] = location.hash.match(ROUTE) ?? [];
  const options = Object.fromEntries(new URLSearchParams(search));
  const filters = Object.fromEntries(FILTERS.map((name) => [name, options[name] ?? ""]));
  try {
    return {
      workspace: workspace && decodeURIComponent(workspace),
      id: id && decodeURIComponent(id),
      page,
      options,
      filters,
    };
  } catch {
    return { options, filters };
  }
}

const pathOf = (workspace, rest) => `#/w/${encodeURIComponent(workspace)}${rest}`;

/** A link within the workspace that is open keeps its filters. */
function link(workspace, rest, options) {
  const route = currentRoute();
  return (
    pathOf(workspace, rest) + queryString({ ...(route.workspace === workspace && route.filters), ...options })
  );
}

export const workspaceLink = (workspace) => link(workspace, "");
export const newConversationLink = (workspace) => link(workspace, "/new");
export const spendLink = (workspace, options) => link(workspace, "/spend", options);

/** `options` may name a `chapter`, the position of a `message`, and words to `find` in it. */
export const conversationLink = (workspace, id, options) =>
  link(workspace, `/c/${encodeURIComponent(id)}`, options);

/** A link to give to someone else. */
export const messageLink = (workspace, id, chapter, message) =>
  pathOf(workspace, `/c/${encodeURIComponent(id)}`) + queryString({ chapter, message });

/** Changes the address's options in place, without opening the view again. */
export function setOptions(workspace, changes) {
  const route = currentRoute();
  const path = route.workspace ? location.hash.split("?")[0] : pathOf(workspace, "");
  history.replaceState(history.state, "", path + queryString({ ...route.options, ...changes }));
}

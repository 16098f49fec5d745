// The address lives in the fragment, so the server has one page to serve and any view can be linked to.

export const workspaceLink = (workspace) => `#/w/${encodeURIComponent(workspace)}`;
export const newConversationLink = (workspace) => `${workspaceLink(workspace)}/new`;
export const conversationLink = (workspace, id) => `${workspaceLink(workspace)}/c/${encodeURIComponent(id)}`;

export function currentRoute() {
  const [, workspace, isNew, id] = location.hash.match(/^#\/w\/([^/]+)(?:(\/new)|\/c\/([^/]+))?$/) ?? [];
  try {
    return {
      workspace: workspace && decodeURIComponent(workspace),
      id: id && decodeURIComponent(id),
      isNew: Boolean(isNew),
    };
  } catch {
    return {};
  }
}

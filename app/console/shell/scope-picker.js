import { NAME_INPUT, restAll, workspacePath } from "../api.js";
import { workspaceLink } from "../routes.js";
import { labelled, option } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, reconcile } from "../ui/dom.js";

// No name can hold a space, so this value is never a workspace's.
const NEW_WORKSPACE = "new workspace";

function askForWorkspace() {
  const name = h("input", NAME_INPUT);
  ask({
    title: "New workspace",
    fields: labelled("Name", name, "It is created with its first conversation, setting or key."),
    confirm: "Open",
    onConfirm: () => location.assign(workspaceLink(name.value)),
  });
}

function setOptions(select, choices, selected) {
  reconcile(
    select,
    choices.map(([value, label]) => ({ key: value, build: () => option(value, label) })),
  );
  if (select.value !== selected) select.value = selected;
}

const choicesOf = (names, current) =>
  [...new Set(current ? [...names, current] : names)].sort().map((name) => [name, name]);

const namesAt = async (path) => (await restAll(path)).map(({ name }) => name);

/** The workspace and agent selectors. A scoped key fixes one or both. */
export function scopePicker(access, onAgentChange) {
  const workspaces = h("select", { disabled: Boolean(access.workspace), onchange: chooseWorkspace });
  const agents = h("select", { disabled: Boolean(access.agent), onchange: onAgentChange });
  let workspace;
  let workspaceNames = [];

  function chooseWorkspace() {
    const { value } = workspaces;
    workspaces.value = workspace;
    if (value === NEW_WORKSPACE) askForWorkspace();
    else location.assign(workspaceLink(value));
  }

  function draw(agentNames, agent) {
    setOptions(
      workspaces,
      [...choicesOf(workspaceNames, workspace), [NEW_WORKSPACE, "New workspace…"]],
      workspace,
    );
    setOptions(agents, [["", "All agents"], ...choicesOf(agentNames, agent)], agent);
  }

  async function refresh() {
    const asked = workspace;
    try {
      const [found, agentNames] = await Promise.all([
        access.workspace ? [] : namesAt("/workspaces"),
        access.agent ? [] : namesAt(`${workspacePath(asked)}/agents`),
      ]);
      workspaceNames = found;
      if (asked === workspace) draw(agentNames, agents.value);
    } catch {
      // The choices stay as they were. The conversation list, just below, reports the failure.
    }
    return workspaceNames;
  }

  /** Resolves to the names of the workspaces that exist. */
  function setWorkspace(name) {
    workspace = name;
    draw([], access.agent ?? "");
    return refresh();
  }

  const element = h("div.scope", null, labelled("Workspace", workspaces), labelled("Agent", agents));
  return { element, setWorkspace, refresh, agent: () => agents.value };
}

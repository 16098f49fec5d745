import { NAME_INPUT, rest, restList, workspacePath } from "../api.js";
import { workspaceLink } from "../routes.js";
import { labelled, option } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { h, reconcile } from "../ui/dom.js";
import { clientName } from "../ui/format.js";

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

function setChoices(select, choices, selected) {
  reconcile(
    select,
    choices.map(([value, label]) => ({ key: value, build: () => option(value, label) })),
  );
  if (select.value !== selected) select.value = selected;
}

const choicesOf = (names, current, label = (name) => name) =>
  [...new Set(current ? [...names, current] : names)].sort().map((name) => [name, label(name)]);

const namesAt = async (path) => (await restList(path)).items.map(({ name }) => name);

const NO_NAMES = { agent: [], client: [], project: [] };

/** The selectors of workspace, agent, client, project and user. A scoped key fixes the first one or two. */
export function scopePicker(access, narrow) {
  const workspaces = h("select", { disabled: Boolean(access.workspace), onchange: chooseWorkspace });
  const selector = (name) =>
    h("select", {
      disabled: Boolean(access[name]),
      onchange: ({ target }) => narrow({ [name]: target.value }),
    });
  const [agents, clients, projects] = Object.keys(NO_NAMES).map(selector);
  const origins = [labelled("Client", clients), labelled("Project", projects)];
  const user = h("input", {
    type: "search",
    placeholder: "Everyone",
    autocomplete: "off",
    spellcheck: "false",
  });
  const userRow = labelled("User", user);
  user.addEventListener("change", () => narrow({ user: user.value.trim() }));
  user.addEventListener("input", () => user.value || narrow({ user: "" }));
  userRow.classList.add("wide");
  let hasUsers = false;
  let workspace, chosen;
  let workspaceNames = [];
  let names = NO_NAMES;

  function chooseWorkspace() {
    const { value } = workspaces;
    workspaces.value = workspace;
    if (value === NEW_WORKSPACE) askForWorkspace();
    else location.assign(workspaceLink(value));
  }

  function draw() {
    const { agent, client, project } = chosen;
    setChoices(
      workspaces,
      [...choicesOf(workspaceNames, workspace), [NEW_WORKSPACE, "New workspace…"]],
      workspace,
    );
    setChoices(agents, [["", "All agents"], ...choicesOf(names.agent, agent)], agent);
    setChoices(clients, [["", "All clients"], ...choicesOf(names.client, client, clientName)], client);
    setChoices(projects, [["", "All projects"], ...choicesOf(names.project, project)], project);
    for (const row of origins) row.hidden = clients.length === 1 && projects.length === 1;
    userRow.hidden = !hasUsers && !chosen.user;
  }

  /** Resolves to the names of the workspaces that exist. */
  async function refresh() {
    const asked = workspace;
    const [found, agent, { clients: client, projects: project, has_users }] = await Promise.all([
      access.workspace ? [] : namesAt("/workspaces"),
      access.agent ? [] : namesAt(`${workspacePath(asked)}/agents`),
      rest(`${workspacePath(asked)}/origins`),
    ]);
    workspaceNames = found;
    if (asked === workspace) [names, hasUsers] = [{ agent, client, project }, has_users];
    draw();
    return workspaceNames;
  }

  function show(name, filters) {
    if (name !== workspace) names = NO_NAMES;
    workspace = name;
    chosen = { ...filters, agent: access.agent ?? filters.agent };
    user.value = filters.user;
    draw();
  }

  const element = h(
    "div.scope",
    null,
    labelled("Workspace", workspaces),
    labelled("Agent", agents),
    origins,
    userRow,
  );
  return { element, show, refresh, agent: () => agents.value };
}

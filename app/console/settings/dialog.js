import { agentPath, conversationPath, NAME_INPUT, workspacePath } from "../api.js";
import { listModels } from "../chat/models.js";
import { labelled, problemLine } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, reconcile, setChildren } from "../ui/dom.js";
import { loadInto } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";
import { policyForm } from "./policy-form.js";
import { trialSwitch } from "./trial.js";

/** The layers that this key may change, widest first. */
function layers({ access, workspace, conversation }, agentName) {
  return [
    access.role === "admin" && { name: "Global", path: () => "", reach: () => "every workspace" },
    access.role !== "agent" && {
      name: "Workspace",
      path: () => workspacePath(workspace),
      reach: () => `every agent in “${workspace}”`,
    },
    {
      name: "Agent",
      path: () => agentPath(workspace, agentName()),
      reach: () => `every conversation of “${agentName()}”`,
    },
    conversation && {
      name: "Conversation",
      path: () => conversationPath(workspace, conversation.id),
      reach: () => "this conversation",
    },
  ].filter(Boolean);
}

export function openSettings(scope) {
  const { access, workspace, conversation, view } = scope;
  const agent = h("input", {
    ...NAME_INPUT,
    value: scope.agent || "default",
    disabled: Boolean(access.agent),
    oninput: showAgent,
  });
  const agentRow = labelled("Agent name", agent);
  const misnamed = problemLine();
  const reach = h("p.hint");
  const body = h("div");
  const footer = h("div.stack.settings-footer", { "aria-live": "polite" });
  const trials = view && trialSwitch(view);
  const nextSignal = latestOnly();
  const available = layers(scope, () => agent.value);
  const narrowest = conversation ? "Conversation" : scope.agent ? "Agent" : "Workspace";
  let current = available.find(({ name }) => name === narrowest);

  function show(layer) {
    current = layer;
    const signal = nextSignal();
    const isNamed = layer.name !== "Agent" || agent.validity.valid;
    agentRow.hidden = layer.name !== "Agent";
    agent.ariaInvalid = String(!isNamed);
    misnamed.textContent = isNamed ? "" : `Enter an agent’s name. ${NAME_INPUT.title}`;
    reach.textContent = isNamed
      ? `Applies to ${layer.reach()}, from the next request. Changes are saved as you make them${view ? ", unless you try them first" : ""}.`
      : "";
    reconcile(footer, []);
    if (!isNamed) return setChildren(body);
    const level = layer.name.toLowerCase();
    const place = { path: layer.path(), level, agent: level === "agent" ? agent.value : null };
    const options = {
      view,
      trials,
      footer,
      signal,
      listModels: () => listModels(conversation ?? { workspace }),
    };
    loadInto(body, "settings", () => policyForm(place, options), signal);
  }

  /** The form is always that of the name in the field, so no edit can reach another agent. */
  function showAgent() {
    show(current);
  }

  const tab = (layer) =>
    h(
      "label",
      null,
      h("input", { type: "radio", name: "layer", checked: layer === current, onchange: () => show(layer) }),
      layer.name,
    );
  const tabs = h("div.segments", { role: "radiogroup", "aria-label": "Level" }, available.map(tab));
  const dialog = openDialog("Settings", [tabs, agentRow, misnamed, reach, trials?.element, body], "sheet");
  dialog.append(footer);
  // The footer takes its room from the fields, and the one in use must stay in sight.
  new ResizeObserver(() =>
    body.querySelector(".setting:focus-within")?.scrollIntoView({ block: "nearest" }),
  ).observe(footer);
  tabs.querySelector(":checked").focus();
  show(current);
}

import { agentPath, conversationPath, NAME_INPUT, rest, workspacePath } from "../api.js";
import { listModels } from "../chat/models.js";
import { labelled } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { errorState, loadingState } from "../ui/states.js";
import { latestOnly } from "../ui/tasks.js";
import { policyForm } from "./policy-form.js";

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
  const { access, workspace, conversation, onChange } = scope;
  const agent = h("input", {
    ...NAME_INPUT,
    value: scope.agent || "default",
    disabled: Boolean(access.agent),
    onchange: () => agent.reportValidity() && show(current),
  });
  const agentRow = labelled("Agent name", agent);
  const reach = h("p.hint");
  const body = h("div");
  const nextSignal = latestOnly();
  const available = layers(scope, () => agent.value);
  const narrowest = conversation ? "Conversation" : scope.agent ? "Agent" : "Workspace";
  let current = available.find(({ name }) => name === narrowest);

  async function show(layer) {
    current = layer;
    const signal = nextSignal();
    const path = `${layer.path()}/policy`;
    agentRow.hidden = layer.name !== "Agent";
    reach.textContent = `Applies to ${layer.reach()}, from the next request. Changes are saved as you make them.`;
    setChildren(body, loadingState("Loading settings"));
    try {
      const options = { onChange, listModels: () => listModels(conversation ?? { workspace }) };
      setChildren(body, policyForm(path, await rest(path, { signal }), options));
    } catch (error) {
      if (!signal.aborted)
        setChildren(
          body,
          errorState("The settings did not load", error, () => show(layer)),
        );
    }
  }

  const tab = (layer) =>
    h(
      "label",
      null,
      h("input", { type: "radio", name: "layer", checked: layer === current, onchange: () => show(layer) }),
      layer.name,
    );
  const tabs = h("div.segments", { role: "radiogroup", "aria-label": "Level" }, available.map(tab));
  openDialog("Settings", [tabs, agentRow, reach, body], "sheet");
  tabs.querySelector(":checked").focus();
  show(current);
}

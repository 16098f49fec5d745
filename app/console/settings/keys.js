import { NAME_INPUT, rest, restList, workspacePath } from "../api.js";
import { button, form, labelled, option, submitButton } from "../ui/controls.js";
import { ask, openDialog } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { dollars, time } from "../ui/format.js";
import { emptyState, loadInto, notice } from "../ui/states.js";
import { table } from "../ui/table.js";
import { codeBlock } from "../ui/text.js";

const ABOUT =
  "A key with full access reads every conversation in its scope. Give any key to an application, not to its end users.";

function limitsOf({ access, models, monthly_usd, spent_usd, expires_at }) {
  const lines = [
    access === "chat" && "Only its own chats",
    models && `Models: ${models.join(", ")}`,
    monthly_usd !== null && `${dollars(spent_usd)} of ${dollars(monthly_usd)} this month`,
    expires_at && [new Date(expires_at) > new Date() ? "Expires " : "Expired ", time(expires_at)],
  ];
  return lines.filter(Boolean).map((line) => h("p.hint", null, line));
}

function newKeyView(made, onDone) {
  const { agent, workspace } = made;
  const scope = agent ? `only the agent “${agent}” in “${workspace}”` : `the whole workspace “${workspace}”`;
  return [
    h("p", null, "This key reaches ", h("strong", null, scope), "."),
    limitsOf(made),
    codeBlock(made.key, "New key"),
    notice("Copy this key now. It will not be shown again."),
    h("div.buttons", null, button("Done", onDone)),
  ];
}

export function openKeys(workspace) {
  const path = `${workspacePath(workspace)}/keys`;
  const name = h("input", { maxlength: 200, autocomplete: "off", placeholder: "For reports" });
  const agent = h("input", { ...NAME_INPUT, required: false, placeholder: "The whole workspace" });
  const access = h("select", null, option("full", "Full"), option("chat", "Only its own chats"));
  const models = h("input", { autocomplete: "off", spellcheck: "false", placeholder: "Any" });
  const budget = h("input", { type: "number", min: 0, step: "any", placeholder: "None" });
  const expires = h("input", { type: "date", max: "9999-12-31" });
  const fields = [
    h("div.pair", null, labelled("Limit to one agent", agent), labelled("Name", name)),
    h("div.pair", null, labelled("Access", access), labelled("Expires", expires)),
    h(
      "div.pair",
      null,
      labelled("Models, such as gpt-5*, o3", models),
      labelled("Monthly budget, in dollars", budget),
    ),
  ];
  const creator = form(fields, submitButton("Create key"), create);
  const created = h("div.stack.new-key", { role: "status", tabindex: "-1" });
  const list = h("div");
  let createdId;

  /** The new key takes the form's place, so that no stray click or key can make another. */
  async function create() {
    const body = {
      agent: agent.value || undefined,
      name: name.value.trim() || undefined,
      access: access.value,
      models: models.value.match(/[^\s,]+/g),
      monthly_usd: budget.value ? budget.valueAsNumber : null,
      // It works to the end of the chosen day, in the user's own time zone.
      expires_at: expires.value ? new Date(`${expires.value}T23:59:59`).toISOString() : null,
    };
    const made = await rest(path, { method: "POST", body });
    // The key is live by now, so it is shown even if the sheet has been closed meanwhile.
    if (!created.isConnected) {
      const late = openDialog(
        "Your new key",
        newKeyView(made, () => late.close()),
      );
      return;
    }
    createdId = made.id;
    creator.hidden = true;
    setChildren(created, newKeyView(made, showForm));
    created.focus();
    await load();
  }

  function showForm() {
    setChildren(created);
    creator.reset();
    creator.hidden = false;
  }

  function askToRevoke({ id, hint }) {
    ask({
      title: "Revoke this key?",
      fields: h("p", null, `Whatever uses the key ending in ${hint} will be refused. This cannot be undone.`),
      confirm: "Revoke",
      danger: true,
      onConfirm: async () => {
        await rest(`${path}/${encodeURIComponent(id)}`, { method: "DELETE" });
        if (createdId === id) showForm();
        await load();
      },
    });
  }

  const cells = (key) => [
    [key.name && h("p", null, key.name), h("code", null, `…${key.hint}`)],
    [h("p", null, key.agent ? `Agent ${key.agent}` : "Whole workspace"), limitsOf(key)],
    time(key.created_at),
    button("Revoke", () => askToRevoke(key), {
      kind: "small",
      "aria-label": `Revoke the key ending in ${key.hint}`,
    }),
  ];

  function load() {
    return loadInto(list, "keys", async () => {
      const { items } = await restList(path);
      const headings = ["Key", "Reaches", "Created", h("span.visually-hidden", null, "Actions")];
      if (items.length) return table("keys", headings, items.map(cells));
      return emptyState("key", "No keys yet", "Only the admin key reaches this workspace.");
    });
  }

  openDialog(`Keys of “${workspace}”`, [h("p.hint", null, ABOUT), creator, created, list], "sheet");
  agent.focus();
  load();
}

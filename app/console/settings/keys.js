import { NAME_INPUT, rest, restList, workspacePath } from "../api.js";
import { button, form, labelled, submitButton } from "../ui/controls.js";
import { ask, openDialog } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { time } from "../ui/format.js";
import { emptyState, loadInto, notice } from "../ui/states.js";
import { table } from "../ui/table.js";
import { codeBlock } from "../ui/text.js";

const ABOUT =
  "A key reads every conversation in its scope, so give it to an application, not to its end users.";

export function openKeys(workspace) {
  const path = `${workspacePath(workspace)}/keys`;
  const name = h("input", { maxlength: 200, autocomplete: "off", placeholder: "For reports" });
  const agent = h("input", { ...NAME_INPUT, required: false, placeholder: "The whole workspace" });
  const fields = h("div.pair", null, labelled("Limit to one agent", agent), labelled("Name", name));
  const creator = form(fields, submitButton("Create key"), create);
  const created = h("div.stack.new-key", { role: "status", tabindex: "-1" });
  const list = h("div");
  let createdId;

  /** The new key takes the form's place, so that no stray click or key can make another. */
  async function create() {
    const body = { agent: agent.value || undefined, name: name.value.trim() || undefined };
    const made = await rest(path, { method: "POST", body });
    const scope = made.agent
      ? `only the agent “${made.agent}” in “${workspace}”`
      : `the whole workspace “${workspace}”`;
    createdId = made.id;
    creator.hidden = true;
    setChildren(
      created,
      h("p", null, "This key reaches ", h("strong", null, scope), "."),
      codeBlock(made.key, "New key"),
      notice("Copy this key now. It will not be shown again."),
      h("div.buttons", null, button("Done", showForm)),
    );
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
    key.agent ? `Agent ${key.agent}` : "Whole workspace",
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

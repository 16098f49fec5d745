import { NAME_INPUT, rest, restAll, workspacePath } from "../api.js";
import { button, form, labelled, submitButton } from "../ui/controls.js";
import { ask, openDialog } from "../ui/dialog.js";
import { h, setChildren } from "../ui/dom.js";
import { time } from "../ui/format.js";
import { emptyState, errorState, loadingState, notice } from "../ui/states.js";
import { codeBlock } from "../ui/text.js";

export function openKeys(workspace) {
  const path = `${workspacePath(workspace)}/keys`;
  const agent = h("input", { ...NAME_INPUT, required: false, placeholder: "The whole workspace" });
  const created = h("div.new-key", { role: "status" });
  const list = h("div", null, loadingState("Loading keys"));

  async function create() {
    const { id, key } = await rest(path, { method: "POST", body: { agent: agent.value || undefined } });
    setChildren(created, notice("Copy this key now. It will not be shown again."), codeBlock(key, "New key"));
    created.dataset.id = id;
    agent.value = "";
    await load();
  }

  function askToRevoke({ id, hint }) {
    ask({
      title: "Revoke this key?",
      fields: h("p", null, `Whatever uses the key ending in ${hint} will be refused. This cannot be undone.`),
      confirm: "Revoke",
      danger: true,
      onConfirm: async () => {
        await rest(`${path}/${encodeURIComponent(id)}`, { method: "DELETE" });
        if (created.dataset.id === id) setChildren(created);
        await load();
      },
    });
  }

  function row(key) {
    const revoke = button("Revoke", () => askToRevoke(key), {
      kind: "small",
      "aria-label": `Revoke the key ending in ${key.hint}`,
    });
    const cells = [
      h("code", null, `…${key.hint}`),
      key.agent ? `Agent ${key.agent}` : "Whole workspace",
      time(key.created_at),
      revoke,
    ];
    return h(
      "tr",
      null,
      cells.map((cell) => h("td", null, cell)),
    );
  }

  function table(keys) {
    const headings = ["Key", "Reaches", "Created", h("span.visually-hidden", null, "Actions")];
    const head = h(
      "thead",
      null,
      h(
        "tr",
        null,
        headings.map((heading) => h("th", null, heading)),
      ),
    );
    return h("table.keys", null, head, h("tbody", null, keys.map(row)));
  }

  async function load() {
    try {
      const keys = await restAll(path);
      setChildren(
        list,
        keys.length
          ? table(keys)
          : emptyState("key", "No keys yet", "Only the admin key reaches this workspace."),
      );
    } catch (error) {
      setChildren(list, errorState("The keys did not load", error, load));
    }
  }

  const about =
    "A key reads every conversation in its scope, so give it to an application, not to its end users.";
  const creator = form(labelled("Limit to one agent", agent), submitButton("Create key"), create);
  creator.classList.add("inline");
  openDialog(`Keys of “${workspace}”`, [h("p.hint", null, about), creator, created, list], "sheet");
  agent.focus();
  load();
}

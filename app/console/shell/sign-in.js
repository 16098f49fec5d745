import { rest } from "../api.js";
import { credentials, KEY_INPUT } from "../credentials.js";
import { holdsWork, startAfresh } from "../memory.js";
import { ask } from "../ui/dialog.js";
import { form, labelled, submitButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { notice } from "../ui/states.js";

/** Drafts go with the key, as the next person at this tab may have another. */
export function signOut(route = "") {
  const onConfirm = () => {
    credentials.key = null;
    history.replaceState(null, "", `/${route}`);
    startAfresh();
  };
  const words =
    "Signing out erases what you have typed and not sent or saved, and stops any reply under way.";
  if (!holdsWork()) return onConfirm();
  ask({ title: "Sign out?", fields: h("p", null, words), confirm: "Sign out", danger: true, onConfirm });
}

export function signIn(parent, { expired, onSignedIn }) {
  const input = h("input", { ...KEY_INPUT, required: true });

  async function submit() {
    const key = input.value.trim();
    const access = await rest("/access", { headers: { Authorization: `Bearer ${key}` } }).catch((error) => {
      if (error.code === "chat_key")
        throw new Error("That key is only for chats, and cannot read them here.");
      throw error.status === 401 ? new Error("That key was not accepted.") : error;
    });
    credentials.key = key;
    onSignedIn(access);
  }

  const hint = "The admin key, or a workspace or agent key. It is kept until you close this tab.";
  parent.replaceChildren(
    h(
      "main.sign-in",
      null,
      h("img", { src: "/console/icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", null, "Sign in to Cutline"),
      expired && notice("Your key is no longer valid."),
      form(labelled("Key", input, hint), submitButton("Sign in"), submit),
    ),
  );
  input.focus();
}

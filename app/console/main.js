import { onSignedOut, rest } from "./api.js";
import { credentials } from "./credentials.js";
import { forgetAll, startAfresh } from "./memory.js";
import { shell } from "./shell/shell.js";
import { signIn } from "./shell/sign-in.js";
import { applyTheme } from "./shell/theme.js";
import { guardDoubleClicks, guardFocus } from "./ui/focus.js";
import { errorState, loadingState } from "./ui/states.js";

const app = document.getElementById("app");

function enter(access) {
  // A fresh page stops every poll and leaves nothing of the old key's conversations in memory.
  onSignedOut(startAfresh);
  app.replaceChildren(shell(access));
}

async function start() {
  app.replaceChildren(loadingState("Loading"));
  try {
    enter(await rest("/access"));
  } catch (error) {
    if (error.status !== 401) {
      app.replaceChildren(errorState("The console could not start", error, start));
      return;
    }
    const expired = credentials.key !== null;
    credentials.key = null;
    forgetAll();
    signIn(app, { expired, onSignedIn: enter });
  }
}

applyTheme();
guardFocus();
guardDoubleClicks();
start();

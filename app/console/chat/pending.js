import { messageFrame } from "../transcript/message.js";
import { userText } from "../transcript/parts.js";
import { h, setChildren } from "../ui/dom.js";
import { formatTexts, formattedText } from "../ui/formatted.js";
import { spinner } from "../ui/states.js";

const REDRAW_MS = 120;
const SILENCE_MS = 10_000;

/** A message and its reply so far. */
export function pendingExchange(text) {
  const reply = messageFrame("assistant", { "aria-busy": "true" }, spinner());
  const silence = h("p.hint", { role: "status" });
  let latest = "";
  let drawn = "";
  let isDrawing = false;
  let timer;

  /** The whole reply is formatted each time, so a longer one is drawn less often. */
  async function draw() {
    isDrawing = true;
    while (drawn !== latest) {
      drawn = latest;
      const trees = await formatTexts([drawn]).catch(() => null);
      setChildren(reply, formattedText(drawn, trees?.get(drawn), Infinity));
      await new Promise((resolve) => setTimeout(resolve, REDRAW_MS + drawn.length / 30));
    }
    isDrawing = false;
  }

  function show(replySoFar) {
    latest = replySoFar;
    silence.textContent = "";
    clearTimeout(timer);
    timer = setTimeout(() => {
      silence.textContent = "The model has sent nothing for a while. Stop puts your message back in the box.";
    }, SILENCE_MS);
    if (!isDrawing) draw();
  }

  return {
    element: h("div.messages", null, messageFrame("user", null, userText(text)), reply, silence),
    show,
  };
}

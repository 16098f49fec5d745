import { button, reported } from "../ui/controls.js";
import { h, reconcile } from "../ui/dom.js";
import { queue } from "../ui/tasks.js";
import { divider } from "./divider.js";
import { MessageRange } from "./message-range.js";
import { messageView, turnHeading } from "./message.js";

const AT_END_PIXELS = 60;

/** The scrolling messages, with the divider among them. */
export function transcript(path, signal, actions) {
  const range = new MessageRange(path, signal);
  const inOrder = queue();
  const cut = divider(actions);
  const list = h("div.messages");
  const pending = h("div.pending");
  const earlier = pager("Load earlier messages", () => range.hasEarlier && range.loadEarlier());
  const later = pager("Load later messages", () => range.hasLater && range.loadLater());
  const scroller = h(
    "section.transcript",
    { "aria-label": "Messages", tabindex: "0", onscroll: noteScroll },
    h("div.column", null, earlier, list, later, pending),
  );
  const latest = button("Latest", reported(goToLatest), {
    kind: "small.to-latest",
    symbol: "down",
    hidden: true,
  });
  let boundary = null;
  let following = true;

  function pager(label, load) {
    const extend = async () => {
      await load();
      draw();
    };
    return button(
      label,
      reported(() => inOrder(extend)),
      { kind: "quiet.small.pager", hidden: true },
    );
  }

  function noteScroll() {
    const distance = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    following = distance < AT_END_PIXELS && !range.hasLater;
    latest.hidden = following;
  }

  function scrollToEnd() {
    scroller.scrollTop = scroller.scrollHeight;
  }

  function items() {
    const dividerItem = { key: "divider", build: () => cut.element };
    const all = range.messages.flatMap((message, index) => {
      const { id, turn, pinned, in_context, shortened } = message;
      const heading = {
        key: `turn ${turn}`,
        state: [id, pinned, in_context, boundary?.kept_turns.includes(turn)],
        build: () => turnHeading(message, boundary, actions.setPin),
      };
      const body = {
        key: `message ${id}`,
        state: [shortened, message.sent_parts, message.recalled.length],
        build: () => messageView(message, goTo),
      };
      return [
        id === boundary?.first_sent_message_id && dividerItem,
        turn !== range.messages[index - 1]?.turn && heading,
        body,
      ];
    });
    if (boundary?.first_sent_message_id === null && !range.hasLater) all.push(dividerItem);
    return all.filter(Boolean);
  }

  const nodeAt = (position) => list.querySelector(`[data-position="${position}"]`);

  /** Redraws, leaving what the reader is looking at where it was. */
  function draw() {
    const { top } = scroller.getBoundingClientRect();
    const anchor = [...list.querySelectorAll(".message")].find(
      (node) => node.getBoundingClientRect().bottom > top,
    );
    const anchorTop = anchor?.getBoundingClientRect().top;

    if (boundary) cut.update(boundary);
    reconcile(list, items());
    for (const { position, in_context } of range.messages)
      nodeAt(position).classList.toggle("unsent", !in_context);
    pending.querySelector("[data-stored]")?.remove();
    earlier.hidden = !range.hasEarlier;
    later.hidden = !range.hasLater;

    if (following) scrollToEnd();
    else if (anchor?.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
  }

  function update(conversation, nextBoundary) {
    return inOrder(async () => {
      await range.reload(conversation.message_count, { follow: following });
      boundary = nextBoundary;
      draw();
    });
  }

  function reveal(position, findNode) {
    return inOrder(async () => {
      await range.loadAround(position);
      following = false;
      draw();
      const node = findNode();
      node?.scrollIntoView({ block: node.offsetHeight > scroller.clientHeight ? "start" : "center" });
      node?.focus({ preventScroll: true });
      noteScroll();
    });
  }

  const goTo = reported((position) => reveal(position, () => nodeAt(position)));
  const goToCut = reported(() =>
    reveal(Math.min(boundary.first_sent_position, range.total - 1), () => cut.element),
  );

  function goToLatest() {
    return inOrder(async () => {
      if (range.hasLater) await range.loadLatest();
      following = true;
      draw();
    });
  }

  /** Shows an exchange that is not stored yet, below the messages. */
  function showPending(element) {
    pending.replaceChildren(element);
    reported(goToLatest)();
  }

  const pressNearby = (entries) =>
    entries.forEach(({ isIntersecting, target }) => isIntersecting && target.click());
  const nearby = new IntersectionObserver(pressNearby, { root: scroller, rootMargin: "300px" });
  nearby.observe(earlier);
  nearby.observe(later);

  // What the reader opens comes into view, and is not scrolled away by the next redraw.
  const showOpened = ({ target }) => {
    if (target.open) target.scrollIntoView({ block: "nearest" });
    noteScroll();
  };
  list.addEventListener("click", ({ target }) => {
    target.closest("summary")?.parentElement.addEventListener("toggle", showOpened, { once: true });
  });

  // A streamed reply, or a growing message box, must not push the newest message out of sight.
  const resizes = new ResizeObserver(() => following && scrollToEnd());
  resizes.observe(pending);
  resizes.observe(scroller);

  return { element: h("div.transcript-frame", null, scroller, latest), update, goTo, goToCut, showPending };
}

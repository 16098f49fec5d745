import { conversationLink, currentRoute, messageLink } from "../routes.js";
import { button, reported } from "../ui/controls.js";
import { h, reconcile } from "../ui/dom.js";
import { patternOf } from "../ui/marks.js";
import { queue } from "../ui/tasks.js";
import { toast } from "../ui/toast.js";
import { divider, hidesAnything } from "./divider.js";
import { transcriptItems } from "./items.js";
import { MessageRange } from "./message-range.js";
import { markMessage } from "./message.js";
import { Viewport } from "./viewport.js";

// Safari allows 100 changes to the history in 10 seconds.
const SAVE_MS = 150;
const NO_MESSAGE = "The conversation no longer has that message.";
const NOT_LOADED = "The messages did not load";

export const wholeNumber = (text) => (/^\d{1,9}$/.test(text) ? Number(text) : null);

/** The scrolling messages, with the divider among them. `options` are those of `conversationLink`. */
export function transcript(routes, options, actions) {
  const { workspace, id, signal } = routes;
  const range = new MessageRange(routes);
  const inOrder = queue();
  const cut = divider(routes, actions, (place) => (place.turn ? goToTurn(place) : goTo(place)));
  const list = h("div.messages");
  const pending = h("div.pending");
  const earlier = pager("Load earlier messages", () => range.hasEarlier && range.loadEarlier());
  const later = pager("Load later messages", () => range.hasLater && range.loadLater());
  const scroller = h(
    "section.transcript",
    { "aria-label": "Messages", tabindex: "0" },
    h("div.column", null, earlier, list, later, pending),
  );
  const viewport = new Viewport(scroller, { hasLater: () => range.hasLater, onMove });
  const goTo = move((position, spellings) => land(position, spellings));
  /** Rejects, with the reason, if there is no such turn or step. */
  const findPlace = async (query) =>
    (await routes.get("/place", { ...query, chapter: range.chapter })).position;
  const goToTurn = move(async (query) => land(await findPlace(query)));
  const goToFirst = () => goTo(0);
  const goToLatest = move(async () => {
    if (range.hasLater) await range.loadLatest();
    viewport.following = true;
    draw();
  });
  const goToCut = move(async () => {
    if (shown.isPast) return location.assign(conversationLink(workspace, id));
    await range.loadAround(shown.boundary.first_sent_position);
    draw();
    viewport.reveal(cut.element);
    cut.element.focus({ preventScroll: true });
  });
  const toggleFold = move(async ({ turn, start, isOpen }) => {
    const line = () => list.querySelector(`[data-fold="${start}"]`);
    const offset = viewport.offsetOf(line());
    range.folds.opened[isOpen ? "delete" : "add"](turn);
    await range.loadAround(start);
    draw();
    if (line()) viewport.hold(line(), offset);
  });
  const jumps = h(
    "div.jumps",
    { hidden: true },
    button("First", goToFirst, { kind: "quiet.small", symbol: "up" }),
    button("Latest", goToLatest, { kind: "quiet.small", symbol: "down" }),
  );
  let shown = null;
  let saving = null;

  /** An action that moves the range. Moves wait for each other, and for updates. */
  function move(task) {
    return reported(NOT_LOADED, (...values) => inOrder(() => task(...values)));
  }

  function pager(label, load) {
    const extend = move(async () => {
      await load();
      draw();
    });
    return button(label, extend, { kind: "quiet.small.pager", hidden: true });
  }

  function savePlace() {
    clearTimeout(saving);
    saving = null;
    const state = { id, place: viewport.place, opened: [...range.folds.opened] };
    // After Back, the address changes a moment before this view closes, and its entry is another view's.
    const now = currentRoute();
    const isOwnEntry = now.id === id && ["chapter", "message"].every((at) => now.options[at] === options[at]);
    if (range.messages.length && isOwnEntry && !signal.aborted) history.replaceState(state, "");
  }

  function onMove() {
    jumps.hidden = viewport.following || viewport.isAtEnd;
    saving ??= setTimeout(savePlace, SAVE_MS);
  }

  function draw() {
    const handlers = {
      goTo,
      toggleFold,
      setPin: !shown.isPast && actions.setPin,
      linkTo: ({ chapter, position }) => messageLink(workspace, id, chapter, position),
      linkToChapter: (chapter, atStart) =>
        conversationLink(workspace, id, { chapter, message: atStart ? 0 : null }),
    };
    viewport.keepingPlace(() => {
      if (shown.boundary) cut.update(shown.boundary, shown.compaction);
      reconcile(list, transcriptItems(range, shown, cut.element, handlers));
      pending.querySelector("[data-stored]")?.remove();
      earlier.hidden = !range.hasEarlier;
      later.hidden = !range.hasLater;
    });
  }

  /** Draws the message at `position`, unfolding it if necessary, and returns its element. */
  async function drawAt(position) {
    range.folds.openAt(position);
    if (!range.messages.some((message) => message.position === position)) await range.loadAround(position);
    draw();
    return list.querySelector(`[data-position="${position}"]`);
  }

  async function land(position, spellings) {
    const node = await drawAt(Math.max(position, range.start));
    if (!node) throw new Error(NO_MESSAGE);
    list.querySelector(".found")?.classList.remove("found");
    node.classList.add("found");
    viewport.reveal((spellings && markMessage(node, patternOf(spellings))) ?? node);
    node.focus({ preventScroll: true });
  }

  /** Opens at the message that the address names, unless the reader has been here and moved on. */
  async function arrive() {
    const saved = history.state?.id === id ? history.state : null;
    const named = wholeNumber(options.message);
    range.folds.opened = new Set(saved?.opened);
    if (named !== null && named >= range.total) toast(`${NO_MESSAGE} It may have been edited away.`);
    else if (named !== null && (!saved || saved.place)) {
      const query = { q: options.find, limit: 1 };
      const found =
        options.find && (await routes.get("/matches", { ...query, start: named, chapter: range.chapter }));
      await land(named, found?.data?.[0]?.spellings);
    }
    const node = saved?.place && (await drawAt(saved.place.position));
    if (node)
      viewport.hold(node, Math.max(saved.place.offset, -node.offsetHeight / 2 - scroller.clientHeight));
    if (range.messages.length) return;
    await range.loadLatest();
    draw();
  }

  /** The divider's open text, if it is in sight. Whoever has opened one is taken to be reading it. */
  function textBeingRead() {
    const open = [...cut.element.querySelectorAll("details[open]:not([hidden], .kept)")];
    return cut.element.isConnected ? open.find((each) => viewport.shows(each)) : null;
  }

  /** Moves the divider to a new place, and the messages around it, so that its open text stays still. */
  async function followDivider(text, position) {
    await range.loadAround(position);
    const offset = viewport.offsetOf(text);
    const boxes = [...text.querySelectorAll("pre, textarea")].map((box) => [box, box.scrollTop]);
    draw();
    for (const [box, top] of boxes) box.scrollTop = top;
    if (text.checkVisibility()) viewport.hold(text, offset);
  }

  /** `past` describes the earlier chapter that is open, if one is. */
  function update({ conversation, context, compaction, past }) {
    return inOrder(async () => {
      const { chapters, message_count } = conversation;
      const chapter = past?.chapter ?? chapters;
      const boundary = !past && hidesAnything(context.boundary) ? context.boundary : null;
      // Naming the chapter keeps a page of a newer one from being read in its place.
      range.chapter = chapter;
      const runs = (await routes.get("/runs", { chapter })).data;
      const total = past?.total ?? message_count;
      const isFirst = !range.messages.length;
      const isOther = !isFirst && chapter !== shown.chapter;
      const cutAt = boundary?.first_sent_position ?? 0;
      const text = boundary && !isOther && textBeingRead();
      range.start = past?.start ?? 0;
      range.folds.update(runs, cutAt, isFirst || isOther || viewport.following);
      if (isFirst || isOther) range.total = total;
      else await range.reload(total, { follow: viewport.following && !text });
      if (isOther) await range.loadLatest();
      shown = { boundary, compaction, chapter, chapters, isPast: Boolean(past) };
      if (isFirst) await arrive();
      else if (text) await followDivider(text, cutAt);
      else draw();
    });
  }

  /** Shows an exchange that is not stored yet, below the messages. */
  function showPending(element) {
    pending.replaceChildren(element);
    if (shown) goToLatest();
  }

  const pressNearby = (entries) =>
    entries.forEach(({ isIntersecting, target }) => isIntersecting && target.click());
  const nearby = new IntersectionObserver(pressNearby, { root: scroller, rootMargin: "300px" });
  nearby.observe(earlier);
  nearby.observe(later);

  // A link or a reload may come before the timer does.
  for (const type of ["click", "beforeunload"]) addEventListener(type, savePlace, { capture: true, signal });

  /** Opens a search's match, which may be in another chapter. */
  function goToMatch({ chapter, position, spellings }, find) {
    if (chapter === shown.chapter) goTo(position, spellings);
    else location.assign(conversationLink(workspace, id, { chapter, message: position, find }));
  }

  const element = h("div.transcript-frame", null, scroller, jumps);
  const isFollowing = () => viewport.following;
  return { element, update, findPlace, goTo, goToMatch, goToCut, goToFirst, showPending, isFollowing };
}

const AT_END_PIXELS = 60;

/** Where the reader is in the scrolling messages: following the newest, or at a place of their own. */
export class Viewport {
  following = true;
  /** The scroll offset that the script set last. A scroll to any other is the reader's. */
  #ownTop = null;
  /** Where the scroller's own top edge was last seen. */
  #edge = null;

  constructor(scroller, { hasLater, onMove }) {
    Object.assign(this, { scroller, hasLater, onMove });
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop !== this.#ownTop) this.following = this.isAtEnd;
      this.#ownTop = null;
      onMove();
    });
    scroller.addEventListener("click", ({ target }) => this.#holdOpened(target), { capture: true });
    scroller.addEventListener("click", ({ target }) => this.#showTools(target.closest(".message")));
    // A streamed reply, a picture or a growing message box must not push the newest message out of sight.
    const resizes = new ResizeObserver(() => {
      this.#makeUpForEdge();
      this.#settle();
    });
    resizes.observe(scroller);
    resizes.observe(scroller.firstElementChild);
  }

  /** What the reader opens comes into view, and is not scrolled away by the next message. */
  #holdOpened(target) {
    const details = target.closest("summary")?.parentElement;
    const isOpening = details?.open === false;
    if (isOpening || target.closest(".show-all, .message-tools")) this.following = false;
    if (isOpening) details.addEventListener("toggle", () => this.reveal(details, "nearest"), { once: true });
  }

  /** On a touch screen a message's tools take room, so they wait until the tap has found its target. */
  #showTools(message) {
    if (!message || !matchMedia("(hover: none)").matches) return;
    this.keepingPlace(() => {
      this.scroller.querySelector(".touched")?.classList.remove("touched");
      message.classList.add("touched");
    });
  }

  get isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    return scrollHeight - scrollTop - clientHeight < AT_END_PIXELS && !this.hasLater();
  }

  offsetOf(node) {
    return node.getBoundingClientRect().top - this.scroller.getBoundingClientRect().top;
  }

  shows(node) {
    const offset = this.offsetOf(node);
    return offset + node.offsetHeight > 0 && offset < this.scroller.clientHeight;
  }

  /** The messages in sight, each with its offset. The one that has the focus is first. */
  #inSight() {
    const all = [...this.scroller.querySelectorAll("[data-position]")]
      .filter((node) => this.shows(node))
      .map((node) => ({ node, offset: this.offsetOf(node) }));
    return [...all.filter(({ node }) => node.contains(document.activeElement)), ...all];
  }

  /** A place that can be stored, and returned to after a reload. `null` while following. */
  get place() {
    const [first] = this.following ? [] : this.#inSight();
    return first ? { position: Number(first.node.dataset.position), offset: first.offset } : null;
  }

  #scrollTo(top) {
    this.scroller.scrollTop = top;
    this.#ownTop = this.scroller.scrollTop;
  }

  /** When what is above the messages grows or shrinks, they stay where they are on the screen. */
  #makeUpForEdge() {
    const edge = this.scroller.clientHeight ? this.scroller.getBoundingClientRect().top : null;
    const moved = edge !== null && this.#edge !== null && edge - this.#edge;
    if (moved && !this.following && this.scroller.scrollTop) this.#scrollTo(this.scroller.scrollTop + moved);
    this.#edge = edge;
  }

  #settle() {
    if (this.following) this.#scrollTo(this.scroller.scrollHeight);
    this.onMove();
  }

  /** Stops following, and scrolls so that `node` is `offset` pixels below the top. */
  hold(node, offset) {
    this.following = false;
    this.#scrollTo(this.scroller.scrollTop + this.offsetOf(node) - offset);
    this.onMove();
  }

  /** Stops following, and brings `node` into view. */
  reveal(node, block = node.offsetHeight > this.scroller.clientHeight ? "start" : "center") {
    node.scrollIntoView({ block });
    this.hold(node, this.offsetOf(node));
  }

  /** Runs `change`, and leaves what the reader is looking at where it was. */
  keepingPlace(change) {
    const before = this.following ? [] : this.#inSight();
    change();
    const anchor = before.find(({ node }) => node.isConnected);
    if (anchor) this.hold(anchor.node, anchor.offset);
    else this.#settle();
  }
}

import { formatTexts } from "../ui/formatted.js";
import { Folds } from "./folds.js";

const PAGE = 50;
const MOST_HELD = 4 * PAGE;

const repliesIn = (messages) =>
  messages
    .filter(({ role }) => role === "assistant")
    .flatMap(({ parts }) => parts.filter(({ kind }) => kind === "text").map(({ text }) => text));

/**
 * Consecutive messages of one chapter, except folded ones. Its cost does not depend on the chapter's length.
 */
export class MessageRange {
  messages = [];
  chapter = null;
  /** The chapter's first position, and the one just past its last. */
  start = 0;
  total = 0;
  folds = new Folds();
  /** The formatted form of each reply that is held. */
  trees = new Map();

  constructor(routes) {
    this.routes = routes;
  }

  get first() {
    return this.messages[0]?.position ?? 0;
  }

  /** The position just past the last message held. */
  get end() {
    return (this.messages.at(-1)?.position ?? -1) + 1;
  }

  get hasEarlier() {
    return this.first > this.start;
  }

  get hasLater() {
    return this.end < this.total;
  }

  #before(position, most) {
    return position > this.start ? this.folds.walk(position - 1, this.start - 1, most) : [];
  }

  #from(position, most, end = this.total) {
    return position < end ? this.folds.walk(position, end, most) : [];
  }

  /** Fetches the messages at `positions`, a page of neighbours to a request. */
  async #fetch(positions) {
    const pages = [];
    for (const position of positions) {
      const page = pages.at(-1);
      if (page && page.start + page.limit === position && page.limit < PAGE) page.limit += 1;
      else pages.push({ start: position, limit: 1, chapter: this.chapter });
    }
    const answers = await Promise.all(pages.map((query) => this.routes.get("/messages", query)));
    return answers.flatMap(({ data }) => data);
  }

  async #hold(messages) {
    const texts = repliesIn(messages);
    const unformatted = texts.filter((text) => !this.trees.has(text));
    // A reply that cannot be formatted is still readable as it was typed.
    const added = await formatTexts(unformatted, this.routes.signal).catch(() => new Map());
    this.trees = new Map(texts.map((text) => [text, this.trees.get(text) ?? added.get(text)]));
    this.messages = messages;
  }

  async #load(positions) {
    await this.#hold(await this.#fetch(positions));
  }

  loadLatest() {
    return this.#load(this.#before(this.total, PAGE));
  }

  loadAround(position) {
    const at = Math.min(position, this.total);
    return this.#load([...this.#before(at, PAGE / 2), ...this.#from(at, PAGE / 2)]);
  }

  async loadEarlier() {
    const page = await this.#fetch(this.#before(this.first, PAGE));
    await this.#hold([...page, ...this.messages].slice(0, MOST_HELD));
  }

  async loadLater() {
    const page = await this.#fetch(this.#from(this.end, PAGE));
    await this.#hold([...this.messages, ...page].slice(-MOST_HELD));
  }

  /** Reads the range again, as a cut or a new branch can change any of it, and extends it to new messages. */
  reload(total, { follow }) {
    const reachedEnd = !this.hasLater;
    this.total = total;
    if (!this.messages.length || this.first >= total || (follow && total - this.end > PAGE))
      return this.loadLatest();
    if (follow) return this.#load(this.#before(total, 2 * PAGE).filter((at) => at >= this.first));
    return this.#load(this.#from(this.first, MOST_HELD, reachedEnd ? total : Math.min(this.end, total)));
  }
}

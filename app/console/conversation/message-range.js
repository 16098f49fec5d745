import { rest } from "../api.js";

const PAGE = 50;
const MOST_HELD = 4 * PAGE;

/** A run of neighbouring messages of the main branch. Its cost does not depend on the conversation's length. */
export class MessageRange {
  messages = [];
  total = 0;

  constructor(path, signal) {
    this.path = path;
    this.signal = signal;
  }

  get first() {
    return this.messages[0]?.position ?? 0;
  }

  /** The position just past the last message held. */
  get end() {
    return this.first + this.messages.length;
  }

  get hasEarlier() {
    return this.first > 0;
  }

  get hasLater() {
    return this.end < this.total;
  }

  /** Fetches the positions from `start` up to `end`, a page to a request. */
  async #fetch(start, end) {
    const requests = [];
    for (let at = Math.max(start, 0); at < end; at += PAGE) {
      const query = { start: at, limit: Math.min(PAGE, end - at) };
      requests.push(rest(`${this.path}/messages`, { query, signal: this.signal }));
    }
    return (await Promise.all(requests)).flatMap((page) => page.data);
  }

  async loadLatest() {
    this.messages = await this.#fetch(this.total - PAGE, this.total);
  }

  async loadAround(position) {
    if (position < this.first || position >= this.end) {
      this.messages = await this.#fetch(position - PAGE / 2, position + PAGE / 2);
    }
  }

  async loadEarlier() {
    const page = await this.#fetch(this.first - PAGE, this.first);
    this.messages = [...page, ...this.messages].slice(0, MOST_HELD);
  }

  async loadLater() {
    const page = await this.#fetch(this.end, this.end + PAGE);
    this.messages = [...this.messages, ...page].slice(-MOST_HELD);
  }

  /** Reads the run again, as a cut or a new branch can change any of it, and extends it to new messages. */
  async reload(total, { follow }) {
    const reachedEnd = !this.hasLater;
    this.total = total;
    if (!this.messages.length || this.first >= total || (follow && total - this.end > PAGE)) {
      await this.loadLatest();
    } else if (follow) {
      this.messages = await this.#fetch(Math.max(this.first, total - 2 * PAGE), total);
    } else {
      const end = reachedEnd ? this.first + MOST_HELD : this.end;
      this.messages = await this.#fetch(this.first, Math.min(end, total));
    }
  }
}

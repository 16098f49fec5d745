const STEPS_LEFT_OUT = 3;

/** Which steps of the long turns are folded away. A run's last steps, which hold its answer, never are. */
export class Folds {
  #runs = [];
  #cut = null;
  /** The turns that the reader has unfolded. */
  opened = new Set();

  /** Unless it `mayGrow`, no fold takes in more steps, as the reader may be looking at them. */
  update(runs, cut, mayGrow) {
    const stands = (old) =>
      runs.some(({ turn, steps }) => turn === old.turn && steps[old.steps.length - 1] === old.steps.at(-1));
    this.#runs = mayGrow ? runs : this.#runs.filter(stands);
    this.#cut = cut;
  }

  /** Every fold, with its positions and the numbers of its steps. The divider splits one in two. */
  get all() {
    return this.#runs.flatMap(({ turn, steps }) => {
      const last = steps.length - STEPS_LEFT_OUT;
      const split = steps.findIndex((position) => position >= this.#cut);
      const edges = split > 0 && split < last ? [0, split, last] : [0, last];
      return edges.slice(1).map((to, index) => ({
        turn,
        start: steps[edges[index]],
        stop: steps[to],
        firstStep: edges[index] + 1,
        lastStep: to,
        isSent: steps[to] > this.#cut,
        isOpen: this.opened.has(turn),
      }));
    });
  }

  openAt(position) {
    const fold = this.all.find(({ start, stop }) => start <= position && position < stop);
    if (fold) this.opened.add(fold.turn);
  }

  /** Up to `most` unfolded positions in order, taken from `from` towards `limit`, which is left out. */
  walk(from, limit, most) {
    const closed = this.all.filter(({ isOpen }) => !isOpen);
    const step = limit > from ? 1 : -1;
    const positions = [];
    for (let at = from; (limit - at) * step > 0 && positions.length < most; at += step) {
      const fold = closed.find(({ start, stop }) => start <= at && at < stop);
      if (fold) at = step > 0 ? fold.stop - 1 : fold.start;
      else positions.push(at);
    }
    return step > 0 ? positions : positions.reverse();
  }
}

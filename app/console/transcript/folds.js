const STEPS_LEFT_OUT = 3;
const FEWEST_FOLDED = 2;

const isSent = (extent) => !["none", "digest"].includes(extent);

/** Which steps of the long turns are folded away. A run's last steps, which hold its answer, never are. */
export class Folds {
  /** Every fold, with its positions, the numbers of its steps, and how much the server sends of those. */
  all = [];
  /** The turns that the reader has unfolded. */
  opened = new Set();

  /**
   * Recomputes the folds. Unless `mayGrow`, no more steps are folded, as the reader may be looking at them.
   */
  update(runs, cut, mayGrow) {
    const before = this.all;
    const mayFold = (position) =>
      mayGrow || before.some(({ start, stop }) => start <= position && position < stop);
    this.all = runs.flatMap(({ turn, steps, sent }) => {
      // A fold's steps are all sent or all hidden, and on one side of the cut. A kept step is never folded.
      const kinds = steps.map((position, at) => {
        const stays = at >= steps.length - STEPS_LEFT_OUT || sent[at] === "kept" || !mayFold(position);
        return stays ? null : `${isSent(sent[at])} ${position < cut}`;
      });
      const edges = [...kinds.keys()].filter((at) => kinds[at] !== kinds[at - 1]);
      return edges.flatMap((from, index) => {
        const to = edges[index + 1];
        if (!kinds[from] || to - from < FEWEST_FOLDED) return [];
        const count = (...extents) => sent.slice(from, to).filter((each) => extents.includes(each)).length;
        return {
          turn,
          start: steps[from],
          stop: steps[to],
          firstStep: from + 1,
          lastStep: to,
          isSent: isSent(sent[from]),
          isAboveCut: steps[from] < cut,
          shortened: count("shortened", "part"),
          logged: count("digest"),
        };
      });
    });
  }

  openAt(position) {
    const fold = this.all.find(({ start, stop }) => start <= position && position < stop);
    if (fold) this.opened.add(fold.turn);
  }

  /** Up to `most` unfolded positions in order, taken from `from` towards `limit`, which is left out. */
  walk(from, limit, most) {
    const closed = this.all.filter(({ turn }) => !this.opened.has(turn));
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

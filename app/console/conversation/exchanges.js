const FIRST_PAGE = 20;
const LATER_PAGE = 1000;

/** Returns a function that resolves to the exchanges of the chapters that a state covers, oldest first. */
export function exchangeLog(routes) {
  const byChapter = new Map();
  const closed = new Set();

  /** Fetches only those that are new. */
  async function readChapter(chapter, isClosed) {
    const held = byChapter.get(chapter) ?? [];
    if (closed.has(chapter)) return held;
    const places = new Map(held.map(({ message_id }, index) => [message_id, index]));
    const added = [];
    let cursor = null;
    let kept = 0;
    do {
      const limit = held.length && !cursor ? FIRST_PAGE : LATER_PAGE;
      const page = await routes.get("/exchanges", { chapter, order: "desc", limit, cursor });
      // A message's id hashes all earlier messages, so the cached log is valid up to the first known id.
      const known = page.data.findIndex(({ message_id }) => places.has(message_id));
      added.push(...(known < 0 ? page.data : page.data.slice(0, known + 1)));
      if (known >= 0) kept = places.get(page.data[known].message_id);
      cursor = known < 0 && page.next_cursor;
    } while (cursor);
    byChapter.set(chapter, [
      ...held.slice(0, kept),
      ...added.reverse().map((each) => ({ ...each, chapter })),
    ]);
    if (isClosed) closed.add(chapter);
    return byChapter.get(chapter);
  }

  return async function read({ conversation: { chapters }, past }) {
    const wanted = past ? [past.chapter] : Array.from({ length: chapters }, (_, index) => index + 1);
    return (await Promise.all(wanted.map((chapter) => readChapter(chapter, chapter < chapters)))).flat();
  };
}

const FIRST_PAGE = 20;
const LATER_PAGE = 1000;

/** Gives a function that resolves to all of a conversation's exchanges, oldest first. It fetches only the new. */
export function exchangeLog(routes) {
  let held = [];
  return async function read() {
    const places = new Map(held.map(({ message_id }, index) => [message_id, index]));
    const added = [];
    let cursor = null;
    let kept = 0;
    do {
      const limit = held.length && !cursor ? FIRST_PAGE : LATER_PAGE;
      const page = await routes.get("/exchanges", { order: "desc", limit, cursor });
      // A message's id covers all before it, so the rest of the log stands from the first that is known.
      const known = page.data.findIndex(({ message_id }) => places.has(message_id));
      added.push(...(known < 0 ? page.data : page.data.slice(0, known + 1)));
      if (known >= 0) kept = places.get(page.data[known].message_id);
      cursor = known < 0 && page.next_cursor;
    } while (cursor);
    held = [...held.slice(0, kept), ...added.reverse()];
    return held;
  };
}

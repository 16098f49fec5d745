import { noteFailure } from "./failures.js";

/**
 * Runs `task` now, then `interval` ms after each run, until `signal` aborts. A hidden tab asks for nothing.
 * What it throws is shown until a run succeeds.
 */
export function poll(task, interval, signal) {
  let timer;
  let running = false;
  const run = async () => {
    clearTimeout(timer);
    if (running || signal?.aborted) return;
    running = true;
    try {
      await task();
      noteFailure(run, null);
    } catch (error) {
      noteFailure(run, signal?.aborted ? null : error);
    } finally {
      running = false;
      timer = setTimeout(runIfVisible, interval);
    }
  };
  const runIfVisible = () => document.hidden || run();
  document.addEventListener("visibilitychange", runIfVisible, { signal });
  signal?.addEventListener("abort", () => noteFailure(run, null));
  run();
}

/**
 * Returns a function that runs tasks one after another, so that a slow answer never overwrites a later one.
 */
export function queue() {
  let last = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => {});
    return result;
  };
}

/** Returns a function that creates a new abort signal on each call, and aborts the previous one. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

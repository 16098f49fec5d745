/**
 * Keeps the focus from falling to the page's body when the element that has it is removed, hidden or
 * disabled. It goes to the nearest container that can take it, or else to the open dialog or the main pane.
 */
export function guardFocus() {
  let holders = [];
  const usable = (element) => element.isConnected && !element.disabled && element.checkVisibility();

  addEventListener("focusin", (event) => {
    const containers = event.composedPath().filter((node) => node.matches?.("[tabindex], dialog"));
    holders = [event.target, ...containers];
  });

  function rescue() {
    const [last] = holders;
    if (!last || usable(last) || ![document.body, last].includes(document.activeElement)) return;
    const dialogs = [...document.querySelectorAll("dialog[open]")].reverse();
    for (const holder of [...holders, ...dialogs, ...document.querySelectorAll("main, aside")].filter(
      usable,
    )) {
      holder.focus({ preventScroll: true });
      if (document.activeElement === holder) return;
    }
  }

  const changes = { subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "open"] };
  new MutationObserver(rescue).observe(document.body, changes);
}

/** Drops the second click of a double click on a button, which may by then be another button. */
export function guardDoubleClicks() {
  const drop = (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) addEventListener(type, drop, { capture: true });
}

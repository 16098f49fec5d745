import { iconButton } from "./controls.js";
import { arrowKeys, h } from "./dom.js";

const ITEM = "[role=menuitem]";

/** An unavailable item keeps the focus and its reason readable, so it is `aria-disabled`, not `disabled`. */
export function menuItem(onChoose, ...content) {
  const onclick = () => {
    if (element.ariaDisabled === "true") return;
    element.closest("[popover]").hidePopover();
    onChoose();
  };
  const element = h(
    "button.menu-item",
    { type: "button", role: "menuitem", tabindex: "-1", onclick },
    content,
  );
  return element;
}

export function menu(label, items) {
  const list = h("div.menu", { popover: "auto", role: "menu", "aria-label": label }, items);
  const opener = iconButton("more", label, null, { "aria-haspopup": "menu", "aria-expanded": "false" });
  opener.popoverTargetElement = list;
  list.querySelector(ITEM).autofocus = true;

  list.addEventListener("beforetoggle", ({ newState }) => {
    const { bottom, right } = opener.getBoundingClientRect();
    list.style.top = `${bottom + 4}px`;
    list.style.right = `${document.documentElement.clientWidth - right}px`;
    opener.ariaExpanded = String(newState === "open");
  });
  list.addEventListener("keydown", ({ key }) => key === "Tab" && list.hidePopover());
  arrowKeys(list, ITEM);
  return [opener, list];
}

import { iconButton } from "../ui/controls.js";

const STORAGE_NAME = "cutline.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORAGE_NAME) ?? "";
}

/** Choosing the system's own theme forgets the choice, so the console follows the system again. */
function switchTheme() {
  if (localStorage.getItem(STORAGE_NAME) === otherThanSystem()) localStorage.removeItem(STORAGE_NAME);
  else localStorage.setItem(STORAGE_NAME, otherThanSystem());
  applyTheme();
}

const otherThanSystem = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");

export const themeButton = () => iconButton("theme", "Switch between light and dark", switchTheme);

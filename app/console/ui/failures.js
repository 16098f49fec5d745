import { h, reconcile } from "./dom.js";
import { icon } from "./icons.js";

const standing = new Map();

/** Says what is failing in the background, on every screen, for as long as it fails. */
export const failureBanner = h("div.banners");

/** Notes how the latest attempt of `source` ended: with an error, or with `null`. */
export function noteFailure(source, error) {
  if (error) standing.set(source, error.message);
  else standing.delete(source);
  const line = (words) => h("p.banner", { role: "alert" }, icon("warning"), `${words} Trying again…`);
  const newest = [...standing.values()].slice(-1);
  reconcile(
    failureBanner,
    newest.map((words) => ({ key: words, build: () => line(words) })),
  );
}

import { svg } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  back: "M12 4l-6 6 6 6",
  chat: "M3 4h14v10H9l-4 3v-3H3z",
  book: "M10 5.5C8.5 4 6 4 3 4v11c3 0 5.5 0 7 1.5 1.5-1.5 4-1.5 7-1.5V4c-3 0-5.5 0-7 1.5v11",
  branch: `${circle(6, 4.5, 1.75)}${circle(14, 14, 1.75)}M6 6.25V17M6 9c0 3 2 5 6.25 5`,
  chart: "M4 16.5v-6M10 16.5v-13M16 16.5v-9",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  code: "M7 6l-4 4 4 4M13 6l4 4-4 4",
  copy: "M7 7h9.5v9.5H7zM13 7V3.5H3.5V13H7",
  cut: `${circle(5, 6, 2.25)}${circle(5, 14, 2.25)}M7 7.25L17 14.5M7 12.75L17 5.5`,
  down: "M10 4v12M5 11l5 5 5-5",
  download: "M10 3v10M6 9l4 4 4-4M4 16.5h12",
  edit: "M4 16l.75-3.5L13 4.25 15.75 7 7.5 15.25zM11.5 5.75l2.75 2.75",
  file: "M5 3h6.5L15 6.5V17H5zM11 3v4h4M7.5 10.5h5M7.5 13.5h5",
  fold: "M6.5 7L10 3.5 13.5 7M6.5 13l3.5 3.5 3.5-3.5M4 10h12",
  key: `${circle(6.5, 13.5, 3)}M8.75 11.25L16 4M13.5 6.5l2.5 2.5`,
  link: "M8.5 11.5l3-3M9 6l1.5-1.5a3.5 3.5 0 0 1 5 5L14 11M11 14l-1.5 1.5a3.5 3.5 0 0 1-5-5L6 9",
  media: `M3 4h14v12H3zM3 14l4.5-4.5L14 16${circle(13, 8, 1)}`,
  more: `${circle(4.5, 10, 0.75)}${circle(10, 10, 0.75)}${circle(15.5, 10, 0.75)}`,
  pin: "M7 3h6M8 3v5l-3 4h10l-3-4V3M10 12v5",
  plus: "M10 4v12M4 10h12",
  recall: "M3.5 10a6.5 6.5 0 1 0 2-4.7L3.5 7.5M3.5 4v3.5H7M10 7v3.5l2.25 1.25",
  result: "M4 4v7h12M12 7l4 4-4 4",
  search: `${circle(9, 9, 5.25)}M13 13l4 4`,
  send: "M10 16V4M5 9l5-5 5 5",
  settings: `M3 6h7M14 6h3M3 14h3M10 14h7${circle(12, 6, 2)}${circle(8, 14, 2)}`,
  signOut: "M8 4H4v12h4M8 10h9M14 7l3 3-3 3",
  stop: "M6 6h8v8H6z",
  theme: `${circle(10, 10, 6.5)}M10 3.5v13M10 7h5.5M10 10h6.5M10 13h5.5`,
  thought: "M7.5 13.5C7.5 11.5 5 11 5 8a5 5 0 0 1 10 0c0 3-2.5 3.5-2.5 5.5zM8.5 16.5h3",
  tool: "M4 6l4 4-4 4M10 14.5h6",
  trash: "M3.5 6h13M8 6V3.5h4V6M5.5 6l.75 10.5h7.5L14.5 6",
  undo: "M7 4L3.5 7.5 7 11M3.5 7.5H12a4.25 4.25 0 0 1 0 8.5H8",
  up: "M4 3.5h12M10 16.5v-10M5.5 11L10 6.5l4.5 4.5",
  warning: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.25v.01",
};

export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}

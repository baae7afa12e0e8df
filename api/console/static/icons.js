// Line drawings on a grid of 20, and the buttons that show one in place of a label.

import { button, svg } from "./dom.js";

const PATHS = {
  again: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  attach: "M15.5 9.5l-5.6 5.6a3.5 3.5 0 0 1-5-5l6.2-6.2a2.3 2.3 0 0 1 3.3 3.3l-6 6a1.1 1.1 0 0 1-1.6-1.6L12 6.4",
  check: "M4 10.5l4 4 8-9",
  clock: "M10 3a7 7 0 1 0 0 14a7 7 0 0 0 0-14M10 6v4.3l2.7 1.6",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  copy: "M7 7h9v10H7zM4 13V3h9",
  delete: "M3.5 6h13M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  down: "M10 4v12M5 11l5 5 5-5",
  edit: "M4 16l.8-3.5 8.7-8.7 2.7 2.7-8.7 8.7zM11.8 5.5l2.7 2.7",
  export: "M10 3v9M6.5 8.5L10 12l3.5-3.5M4 13v3.5h12V13",
  file: "M5 2.5h6.5L15 6v11.5H5zM11.5 2.5V6H15M7.5 10.5h5M7.5 13.5h5",
  form: "M7.5 3.5C4 3.5 7 10 3.5 10 7 10 4 16.5 7.5 16.5M12.5 3.5C16 3.5 13 10 16.5 10 13 10 16 16.5 12.5 16.5",
  more: "M4.5 9.5v1M10 9.5v1M15.5 9.5v1",
  next: "M8 5l5 5-5 5",
  previous: "M12 5l-5 5 5 5",
  send: "M10 16V4M5 9l5-5 5 5",
  stop: "M6 6h8v8H6z",
};

export const icon = (name) =>
  svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );

export function iconButton(name, label, onclick, attributes = {}) {
  const named = { class: "quiet round", title: label, "aria-label": label };
  return button(icon(name), onclick, { ...named, ...attributes });
}

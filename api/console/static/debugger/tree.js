// A value as a tree that folds. Only what is unfolded gets built, so size costs nothing until then.

import { button, exact, html } from "../dom.js";
import { kindOf } from "../json.js";
import { say } from "../strings.js";

const PAGE = 100;
const CLIP_CHARS = 600;
const GLANCE_CHARS = 120;
/** A part with at most so many values starts unfolded. */
const FEW = 8;

const isBranch = (value) => ["object", "list"].includes(kindOf(value)) && sizeOf(value) > 0;
const sizeOf = (value) => (Array.isArray(value) ? value : Object.keys(value)).length;

export function tree(value) {
  return html("div", { class: "tree" }, isBranch(value) ? rowsOf(value, true) : leaf(value));
}

/** Draws the first items, and a button for more. */
export function paged(items, draw, from = 0) {
  // Each press doubles what is on show, so that the end of a long list is a few presses away.
  const end = from + Math.max(PAGE, from);
  const more = ({ currentTarget }) => currentTarget.replaceWith(...paged(items, draw, end));
  const rows = items.slice(from, end).map(draw);
  const label = say("moreItems", { count: items.length - end });
  return end < items.length ? [...rows, button(label, more, { class: "link" })] : rows;
}

function rowsOf(value, isTop = false) {
  return paged(Object.keys(value), (key) => row(key, value[key], isTop));
}

function row(key, value, isTop) {
  const name = html("span", { class: "key" }, exact(key));
  if (!isBranch(value)) return html("div", { class: "leaf" }, name, leaf(value));
  const [opener, closer] = Array.isArray(value) ? "[]" : "{}";
  const size = html("span", { class: "size" }, `${opener}${sizeOf(value)}${closer}`);
  const summary = html("summary", {}, name, size, html("span", { class: "glance" }, glance(value)));
  const unfold = () => node.open && node.append(html("div", {}, rowsOf(value)));
  const ontoggle = () => node.children.length === 1 && unfold();
  const isShortList = isTop && Array.isArray(value) && value.length <= FEW;
  const open = isShortList || leftAfter(value, FEW) >= 0;
  const node = html("details", { open, ontoggle }, summary);
  unfold();
  return node;
}

/** What is left of a budget of values, which is not counted below zero. */
function leftAfter(value, budget) {
  if (!isBranch(value)) return budget;
  let left = budget - sizeOf(value);
  for (const item of left < 0 ? [] : Object.values(value)) left = leftAfter(item, left);
  return left;
}

function leaf(value) {
  const kind = kindOf(value);
  if (kind !== "text")
    return html("span", { class: `value ${kind}` }, JSON.stringify(value ?? null));
  const node = html(
    "span",
    { class: "value text" },
    exact(value.slice(0, CLIP_CHARS).toWellFormed()),
  );
  const all = () => node.replaceChildren(exact(value));
  const label = say("allChars", { count: value.length });
  if (value.length > CLIP_CHARS) node.append("… ", button(label, all, { class: "link" }));
  return node;
}

/** One short line, of the parts that hold something. */
export function glance(value, room = GLANCE_CHARS) {
  if (typeof value === "string")
    return exact(value.slice(0, room).toWellFormed().replace(/\s+/g, " "));
  if (!isBranch(value)) return JSON.stringify(value ?? null);
  let line = "";
  for (const key of Object.keys(value)) {
    if (line.length >= room) break;
    const part = glance(value[key], room - line.length - key.length - 2);
    if (["", "null", "{}", "[]"].includes(part)) continue;
    line += `${line && ", "}${Array.isArray(value) ? "" : `${exact(key)}: `}${part}`;
  }
  return line;
}

// What differs between two states.

import { exact, html } from "../dom.js";
import { isSame, kindOf } from "../json.js";
import { say } from "../strings.js";
import { fieldIn, placeOf } from "./drafts.js";
import { paged, tree } from "./tree.js";

export function changesView(before, after) {
  const changes = compare(before, after, "");
  if (!changes.length) return html("p", { class: "none" }, say("noChanges"));
  return html("div", { class: "changes" }, paged(changes, changeRow));
}

function changeRow({ place, before, after }) {
  const side = (name, value) =>
    value !== undefined &&
    html("div", { class: name, role: "group", "aria-label": say(name) }, tree(value));
  const name = html("code", {}, exact(place));
  return html("div", { class: "change" }, name, side("removed", before), side("added", after));
}

/** A list of `{place, before, after}`. What is not there is undefined. */
function compare(before, after, place) {
  if (before !== undefined && after !== undefined && isSame(before, after)) return [];
  const kind = kindOf(before) === kindOf(after) && kindOf(after);
  let changes = [];
  if (kind === "list") changes = compareLists(before, after, place);
  if (kind === "object") {
    const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
    const inner = (key) => compare(fieldIn(before, key), fieldIn(after, key), placeOf(place, key));
    changes = keys.flatMap(inner);
  }
  // A list that was only put in another order has no item to point at.
  return changes.length ? changes : [{ place, before, after }];
}

/** An item that only moved, as when the oldest message is dropped, has not changed. */
function compareLists(before, after, place) {
  const places = Map.groupBy(before.keys(), (at) => JSON.stringify(before[at]));
  for (const found of places.values()) found.reverse();
  const isNew = (at) => places.get(JSON.stringify(after[at]))?.pop() === undefined;
  const come = new Set([...after.keys()].filter(isNew));
  const gone = new Set([...places.values()].flat());
  const item = (list, chosen, at) => (chosen.has(at) ? list[at] : undefined);
  return [...new Set([...gone, ...come])]
    .sort((one, other) => one - other)
    .flatMap((at) => compare(item(before, gone, at), item(after, come, at), placeOf(place, at)));
}

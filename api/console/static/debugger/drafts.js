// Between what stands in a form's fields and the value that it means. An empty field is left out.
//
// The draft of an object holds its fields' drafts by name, that of a list its items', and any
// other is text.

import { isSame, kindOf } from "../json.js";
import { spell, textOf } from "../state/messages.js";
import { readJson, readNumber } from "./typed.js";

export const placeOf = (place, key) =>
  typeof key === "number" ? `${place}[${key}]` : [place, key].filter(Boolean).join(".");

/** These take any draft, as the graph's schema may have changed since it was written. */
export const textIn = (draft) => (typeof draft === "string" ? draft : "");
export const itemsIn = (draft) => (Array.isArray(draft) ? draft : []);
export const fieldIn = (draft, name) =>
  kindOf(draft) === "object" && Object.hasOwn(draft, name) ? draft[name] : undefined;

/** Gives undefined for a draft with nothing in it, and throws `BadValue`. */
export function valueOf(shape, draft, place = "") {
  if (shape.kind === "object") return objectOf(shape, draft, place);
  if (shape.kind === "list") {
    const all = itemsIn(draft).map((item, at) => valueOf(shape.item, item, placeOf(place, at)));
    const items = all.filter((item) => item !== undefined);
    return items.length ? items : undefined;
  }
  const text = textIn(draft);
  if (shape.kind === "text") return text || undefined;
  if (!text.trim()) return undefined;
  if (shape.kind === "message") return [{ role: "user", content: text }];
  if (shape.kind === "json" || shape.kind === "choice") return readJson(text, place);
  return readNumber(text, shape.kind === "integer", place);
}

function objectOf({ fields }, draft, place) {
  const given = fields.map((field) =>
    valueOf(field, fieldIn(draft, field.name), placeOf(place, field.name)),
  );
  if (given.every((value) => value === undefined)) return undefined;
  // A key of the state that is left out keeps its value. An inner object arrives as it is sent.
  const values = given.map((value, at) =>
    place && value === undefined ? blankOf(fields[at]) : value,
  );
  const entries = values.map((value, at) => [fields[at].name, value]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function blankOf({ fallback, isRequired, isNullable, kind }) {
  if (fallback !== undefined || !isRequired) return fallback;
  if (isNullable) return null;
  return kind === "list" ? [] : undefined;
}

export function draftOf(shape, value) {
  if (value === undefined || (value === null && shape.kind !== "json")) return "";
  switch (shape.kind) {
    case "object": {
      const entry = (field) => [field.name, draftOf(field, fieldIn(value, field.name))];
      return Object.fromEntries(shape.fields.map(entry));
    }
    case "list":
      return itemsIn(value).map((item) => draftOf(shape.item, item));
    case "message":
      return textOf(itemsIn(value)[0] ?? {});
    case "choice":
      return shape.choices.some((choice) => isSame(choice, value)) ? JSON.stringify(value) : "";
    default:
      return shape.kind === "json" ? JSON.stringify(value, null, 2) : spell(value);
  }
}

/** Whether the fields can hold a value with nothing lost. */
export function fits(shape, value) {
  try {
    return isSame(valueOf(shape, draftOf(shape, value)) ?? {}, value);
  } catch {
    return false;
  }
}

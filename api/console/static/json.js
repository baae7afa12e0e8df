// JSON in which no integer is rounded. One that is too long for a number stays as it was written.

const LONG_INTEGER = /(?:^|[^\d."\w])\d{16}/;

const keep =
  (isKept) =>
  (_, value, { source }) =>
    typeof value === "number" && isKept(value, source) ? JSON.rawJSON(source) : value;
const isRounded = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source);

export const parseJson = (text) =>
  JSON.parse(text, LONG_INTEGER.test(text) ? keep(isRounded) : undefined);

/** For what a person typed, where `2.0` is meant to arrive as a float. */
export const parseAsWritten = (text) =>
  JSON.parse(
    text,
    keep((value, source) => String(value) !== source),
  );

/** One of `object`, `list`, `text`, `number`, `boolean` and `null`. */
export function kindOf(value) {
  if (value == null) return "null";
  if (Array.isArray(value)) return "list";
  if (JSON.isRawJSON?.(value)) return "number";
  return typeof value === "string" ? "text" : typeof value;
}

/** Whether two values say the same, in whatever order their keys stand. */
export function isSame(one, other) {
  const kind = kindOf(one);
  if (kind !== kindOf(other)) return false;
  if (kind === "number") return JSON.stringify(one) === JSON.stringify(other);
  if (kind !== "object" && kind !== "list") return one === other;
  const keys = Object.keys(one);
  const isShared = (key) => Object.hasOwn(other, key) && isSame(one[key], other[key]);
  return keys.length === Object.keys(other).length && keys.every(isShared);
}

/** The entries of an object that pass a test of `(key, value)`. */
export const pick = (object, test) =>
  Object.fromEntries(Object.entries(object).filter(([key, value]) => test(key, value)));

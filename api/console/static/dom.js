// Builds elements. A string child always becomes a text node, so no text is ever read as markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, label);

/** A link to a web page. Any other kind of address leaves plain text. */
export function link(address, ...children) {
  if (!/^https?:\/\//i.test(address)) return html("span", {}, children);
  const attributes = { href: address, title: address, target: "_blank", rel: "noreferrer" };
  return html("a", attributes, children);
}

/** Spells out the characters that hide or reorder text, for showing a value exactly. */
export const exact = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

/** Sets a node's text only if it differs, which leaves a selection in it alone. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap();

/**
 * Makes the parent's children match `items`, each `{key, shows, build, update}`. An item is touched
 * only when what it `shows` changes, so the others keep their focus, selection and typed text.
 * It is then built again, unless it has an `update(node)`, which also follows each `build()`.
 */
export function reconcile(parent, items) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const { key, shows, build, update } of items.filter(Boolean)) {
    const version = JSON.stringify([document.documentElement.lang, shows]);
    const old = before.get(key);
    const node = old && (update || old.version === version) ? old.node : build();
    if (old?.version !== version) update?.(node);
    if (old?.node.open && old.node !== node) node.open = true;
    after.set(key, { version, node });
  }
  for (const [key, { node }] of before) if (after.get(key)?.node !== node) node.remove();
  let place = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  drawn.set(parent, after);
}

/** An item whose element stays, while its children follow `items()`. */
export const group = (key, shows, build, items) => ({
  key,
  shows,
  build,
  update: (node) => reconcile(node, items()),
});

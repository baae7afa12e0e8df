// A button that copies a text, and shows for a moment that it did.

import { icon, iconButton } from "../icons.js";
import { say } from "../strings.js";

const SHOWN_MILLISECONDS = 1500;

/** `source` is the text, or a function that gives it. */
export function copyButton(label, source) {
  const show = (name, title) => {
    node.replaceChildren(icon(name));
    node.title = title;
  };
  const node = iconButton("copy", label, async () => {
    const text = typeof source === "function" ? source() : source;
    await (navigator.clipboard?.writeText(text) ?? copyByEvent(text));
    show("check", say("copied"));
    setTimeout(() => show("copy", label), SHOWN_MILLISECONDS);
  });
  return node;
}

/** A page that another machine serves over plain HTTP has no `navigator.clipboard`. */
function copyByEvent(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  document.execCommand("copy");
  document.removeEventListener("copy", fill);
}

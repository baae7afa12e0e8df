// The parts that the cards of a paused run share.

import { button, html } from "../dom.js";
import { say } from "../strings.js";

export const actions = (...buttons) => html("div", { class: "actions" }, buttons);

export function form(fields, label, submit, back) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target);
  };
  const cancel = back && button(say("cancel"), back);
  const buttons = actions(html("button", { class: "primary" }, label), cancel);
  return html("form", { onsubmit }, fields, buttons);
}

/** Gives a field back what was typed in it, and keeps what is typed from now on. */
export function remembered(field, memo, name) {
  field.value = memo.get(name) ?? field.value;
  field.addEventListener("input", () => memo.set(name, field.value));
  return field;
}

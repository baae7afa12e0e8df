// A menu and a question. Both are modal, so the tap that dismisses one presses nothing beneath it.

import { button, byId, html } from "../dom.js";
import { icon } from "../icons.js";
import { say } from "../strings.js";

const MARGIN_PIXELS = 8;

export function openDialog(dialog, ...children) {
  dialog.replaceChildren(html("div", {}, children));
  // The dialog's own box is covered, so only its backdrop can be the target.
  dialog.onclick = ({ target, detail }) => {
    if (target === dialog && detail < 2) dialog.close();
  };
  dialog.showModal();
}

/** Opens by the anchor. Each choice is `[icon, label, act]`. */
export function showMenu(anchor, choices) {
  const menu = byId("menu");
  const row = ([name, label, act]) =>
    button([icon(name), label], ({ detail }) => {
      if (detail > 1) return;
      menu.close();
      act();
    });
  const { left, bottom } = anchor.getBoundingClientRect();
  openDialog(menu, choices.map(row));
  menu.style.left = `${Math.min(left, innerWidth - menu.offsetWidth - MARGIN_PIXELS)}px`;
  menu.style.top = `${Math.min(bottom, innerHeight - menu.offsetHeight - MARGIN_PIXELS)}px`;
}

/** Calls `act` if the person agrees. `body` is a sentence or a field. */
export function askPerson({ title, body, yes, isGrave = false }, act) {
  const dialog = byId("prompt");
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    act();
  };
  const actions = html(
    "div",
    { class: "actions" },
    html("button", { class: isGrave ? "primary grave" : "primary" }, yes),
    button(say("cancel"), () => dialog.close(), { autofocus: isGrave }),
  );
  const heading = html("h2", { id: "prompt-title" }, title);
  openDialog(dialog, html("form", { onsubmit }, heading, html("p", {}, body), actions));
}

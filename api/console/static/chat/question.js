// A question, the form that edits it, and the arrows between its turn's versions.

import { button, html } from "../dom.js";
import { iconButton } from "../icons.js";
import { reworded, stampOf, textOf } from "../state/messages.js";
import { say } from "../strings.js";
import { isSending } from "./composer.js";
import { copyButton } from "./copy.js";
import { holdScroller } from "./scrolling.js";

const WHEN_IDLE = { "data-needs-idle": true };

export function questionItems(conversation, turn, forks, isEdited) {
  const stamp = stampOf(turn.question);
  if (isEdited) return [{ key: "edit", shows: stamp, build: () => editForm(conversation, turn) }];
  const text = textOf(turn.question);
  return [
    { key: "question", shows: text, build: () => html("p", { class: "question" }, text) },
    { key: "tools", shows: [stamp, forks], build: () => actions(conversation, turn, forks) },
  ];
}

function actions(conversation, turn, forks) {
  const text = textOf(turn.question);
  const edit = () => {
    conversation.keep("edit", { turn: turn.number, text });
    requestAnimationFrame(() => focusEnd(document.querySelector(".question-form textarea")));
  };
  return html(
    "div",
    { class: "question-actions" },
    copyButton(say("copyQuestion"), text),
    iconButton("edit", say("editQuestion"), edit, WHEN_IDLE),
    forks.map((fork) => versions(conversation, fork)),
  );
}

function focusEnd(box) {
  box?.focus();
  box?.setSelectionRange(box.value.length, box.value.length);
}

function versions(conversation, { ends, current }) {
  const arrow = (name, end) => {
    const go = () => {
      holdScroller(conversation);
      conversation.switchTo(end);
    };
    return iconButton(name, say(`${name}Version`), go, { disabled: !end, ...WHEN_IDLE });
  };
  return html(
    "div",
    { class: "versions" },
    arrow("previous", ends[current - 1]),
    `${current + 1} / ${ends.length}`,
    arrow("next", ends[current + 1]),
  );
}

function editForm(conversation, turn) {
  const cancel = () => conversation.keep("edit", null);
  const onsubmit = (event) => {
    event.preventDefault();
    const text = box.value.trim();
    if (text) conversation.askAgain(turn, reworded(turn.question, text));
  };
  const oninput = () => conversation.kept.set("edit", { turn: turn.number, text: box.value });
  const onkeydown = (event) => {
    if (isSending(event)) onsubmit(event);
    else if (event.key === "Escape" && !event.isComposing) cancel();
  };
  const box = html("textarea", { "aria-label": say("editQuestion"), oninput, onkeydown });
  box.value = conversation.kept.get("edit").text;
  const send = html("button", { class: "primary", ...WHEN_IDLE }, say("sendEdited"));
  const buttons = html("div", { class: "actions" }, button(say("cancel"), cancel), send);
  return html("form", { class: "question-form", onsubmit }, box, buttons);
}

// A question, the form that edits it, and the arrows between its turn's versions.

import { button, html } from "../dom.js";
import { messageOf, partsOf } from "../files/message.js";
import { attachedItem, fileChip } from "../files/views.js";
import { iconButton } from "../icons.js";
import { reworded, stampOf } from "../state/messages.js";
import { say } from "../strings.js";
import { isSending } from "./composer.js";
import { copyButton } from "./copy.js";
import { holdScroller } from "./scrolling.js";

const WHEN_IDLE = { "data-needs-idle": true };

export function questionItems(conversation, turn, forks, isEdited) {
  const stamp = stampOf(turn.question);
  if (isEdited) return [{ key: "edit", shows: stamp, build: () => editForm(conversation, turn) }];
  const parts = partsOf(turn.question);
  const { words } = parts;
  return [
    attachedItem(parts),
    words && { key: "question", shows: words, build: () => html("p", { class: "question" }, words) },
    { key: "tools", shows: [stamp, forks], build: () => actions(conversation, turn, forks) },
  ];
}

function actions(conversation, turn, forks) {
  const { words: text, paths } = partsOf(turn.question);
  const edit = () => {
    conversation.keep("edit", { turn: turn.number, text, paths });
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

export function versions(conversation, { ends, current }) {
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
  const paths = new Set(conversation.kept.get("edit").paths);
  const onsubmit = (event) => {
    event.preventDefault();
    const text = messageOf({ ...partsOf(turn.question), words: box.value.trim(), paths: [...paths] });
    if (text) conversation.askAgain(turn, reworded(turn.question, text));
  };
  const oninput = () =>
    conversation.kept.set("edit", { turn: turn.number, text: box.value, paths: [...paths] });
  const chips = [...paths].map((path, index) =>
    fileChip(path, () => {
      paths.delete(path);
      chips[index].remove();
      oninput();
      box.focus();
    }),
  );
  const onkeydown = (event) => {
    if (isSending(event)) onsubmit(event);
    else if (event.key === "Escape" && !event.isComposing) cancel();
  };
  const box = html("textarea", { "aria-label": say("editQuestion"), oninput, onkeydown });
  box.value = conversation.kept.get("edit").text;
  const send = html("button", { class: "primary", ...WHEN_IDLE }, say("sendEdited"));
  const buttons = html("div", { class: "actions" }, button(say("cancel"), cancel), send);
  const attached = html("div", { class: "chips" }, chips);
  return html("form", { class: "question-form", onsubmit }, attached, box, buttons);
}

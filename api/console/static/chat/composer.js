// The box in which the next message is written, which shows the draft of the thread on show.

import { byId } from "../dom.js";
import { drawAttachments, watchAttaching } from "../files/attaching.js";
import { icon } from "../icons.js";
import { MOMENT_MILLISECONDS } from "./steady.js";

/** Whether a key sends. Enter also confirms a word in an input method: Safari says so by 229. */
export const isSending = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;

export function watchComposer(session) {
  const box = byId("question");
  const send = () => {
    const { conversation } = session;
    if (!conversation.isBusy) conversation.draft.attachments.whenUploaded(() => conversation.ask());
    drawComposer(session);
    box.focus();
  };
  box.oninput = () => {
    const { draft } = session.conversation;
    draft.text = box.value;
    // Or the end of an upload would send half a sentence.
    draft.attachments.stopWaiting();
  };
  watchAttaching(session);
  box.onkeydown = (event) => {
    if (!isSending(event)) return;
    event.preventDefault();
    send();
  };
  const presses = { send, stop: () => session.conversation.stop() };
  for (const [id, act] of Object.entries(presses)) {
    byId(id).append(icon(id));
    byId(id).onclick = ({ currentTarget }) => {
      if (currentTarget.ariaDisabled === "true") return;
      rest(byId(id === "send" ? "stop" : "send"));
      act();
    };
  }
}

/** Send and Stop take each other's place, so a double click on one must not press the other. */
function rest(other) {
  other.ariaDisabled = "true";
  setTimeout(() => (other.ariaDisabled = null), MOMENT_MILLISECONDS);
}

export function drawComposer({ conversation }) {
  const box = byId("question");
  if (box.value !== conversation.draft.text) box.value = conversation.draft.text;
  drawAttachments(conversation.draft.attachments);
  byId("send").hidden = conversation.isBusy;
  byId("stop").hidden = !conversation.isBusy;
}

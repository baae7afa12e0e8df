// The conversation on show: its turns, and what happens next.

import { traceItems } from "../debugger/trace.js";
import { byId, html, reconcile } from "../dom.js";
import { problemItem } from "../faults.js";
import { turnsOf } from "../state/messages.js";
import { endingItem } from "./ending.js";
import { placeScroller } from "./scrolling.js";
import { turnItem } from "./turn.js";
import { welcomeItem } from "./welcome.js";

let shown = null;

export function drawTranscript(session) {
  const { conversation } = session;
  const transcript = byId("transcript");
  // An element acts on the conversation that it was built for.
  if (conversation !== shown) reconcile(transcript, []);
  shown = conversation;
  const { isBusy, isLoaded, inputs, problem, mirror } = conversation;
  const loading = { key: "loading", build: () => html("p", { class: "working" }) };
  reconcile(transcript, [
    !isLoaded && !isBusy && !mirror.fault && loading,
    ...(inputs?.isChat === false ? traceItems(session) : chatItems(session)),
    endingItem(conversation),
    problemItem("problem", problem ?? (!mirror.fault?.isAway && mirror.fault)),
  ]);
  // A screen reader then reads the answer once, and not again with each token.
  if (transcript.ariaBusy !== String(isBusy)) transcript.ariaBusy = isBusy;
  placeScroller(conversation);
}

function chatItems({ conversation, model }) {
  const { isBusy, isLoaded, mirror } = conversation;
  const turns = turnsOf(conversation.messages);
  const isBlank = isLoaded && !isBusy && !turns.length && !mirror.state.checkpoint_id;
  if (isBlank) return [welcomeItem(model, conversation, (words) => suggest(conversation, words))];
  return turns.map((turn) => turnItem(conversation, turn, turn === turns.at(-1)));
}

function suggest(conversation, question) {
  conversation.draft.text = question;
  conversation.onChange();
  byId("question").focus();
}

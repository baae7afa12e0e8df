// The conversation on show: its turns, and what happens next.

import { traceItems } from "../debugger/trace.js";
import { byId, html, reconcile } from "../dom.js";
import { problemItem } from "../faults.js";
import { turnsOf } from "../state/messages.js";
import { endingItem } from "./ending.js";
import { placeScroller } from "./scrolling.js";
import { emptyTurnItem, turnItem } from "./turn.js";
import { welcomeItem } from "./welcome.js";

// A long conversation is filled in from its end, so that the end shows at once.
const FILL = { firstTurns: 8, turns: 40, milliseconds: 120 };

let shown = null;
/** How many of its first turns are still empty. */
let unfilled = null;
let filling = null;

export function drawTranscript(session) {
  const { conversation } = session;
  const transcript = byId("transcript");
  // An element acts on the conversation that it was built for.
  if (conversation !== shown) {
    reconcile(transcript, []);
    unfilled = conversation.scrollTop === null ? null : 0;
  }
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
  if (isLoaded) unfilled ??= Math.max(turns.length - FILL.firstTurns, 0);
  if (unfilled) filling ??= setTimeout(fillMore, FILL.milliseconds);
  return turns.map((turn, index) =>
    index < unfilled ? emptyTurnItem(turn) : turnItem(conversation, turn, turn === turns.at(-1)),
  );
}

function fillMore() {
  filling = null;
  unfilled &&= Math.max(unfilled - FILL.turns, 0);
  shown.onChange();
}

function suggest(conversation, question) {
  conversation.draft.text = question;
  conversation.onChange();
  byId("question").focus();
}

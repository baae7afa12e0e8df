// Keeps the end of a conversation in view, until the person scrolls away or selects text.

import { byId } from "../dom.js";
import { icon } from "../icons.js";

const NEAR_THE_END_PIXELS = 40;

const below = ({ scrollHeight, scrollTop, clientHeight }) => scrollHeight - scrollTop - clientHeight;

let placed = null;
let lastTop = 0;

export function watchScrolling(session) {
  const scroller = byId("scroller");
  scroller.onscroll = () => {
    const { conversation } = session;
    // Growth moves the end away too, so only a move upwards stops the following.
    const hasLeft = conversation.scrollTop !== null || scroller.scrollTop < lastTop;
    if (below(scroller) < NEAR_THE_END_PIXELS) conversation.scrollTop = null;
    else if (hasLeft) conversation.scrollTop = scroller.scrollTop;
    lastTop = scroller.scrollTop;
    markEnd();
  };
  const sizes = new ResizeObserver(() => follow(session.conversation));
  for (const node of [scroller, byId("transcript")]) sizes.observe(node);
  byId("to-end").append(icon("down"));
  byId("to-end").onclick = () => (scroller.scrollTop = scroller.scrollHeight);
}

/** Goes back to where a conversation was left, or to its end when an action has asked for that. */
export function placeScroller(conversation) {
  const now = { conversation, attempts: conversation.attempts };
  if (now.conversation === placed?.conversation && now.attempts === placed.attempts) return;
  placed = now;
  const end = conversation.threadId ? byId("scroller").scrollHeight : 0;
  scrollTo(conversation.scrollTop ?? end);
}

/** Stays put, for a change that the person makes in the middle of the conversation. */
export function holdScroller(conversation) {
  conversation.scrollTop = byId("scroller").scrollTop;
}

function follow({ scrollTop, threadId }) {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && byId("transcript").contains(selection.anchorNode);
  if (threadId && scrollTop === null && !isSelecting) scrollTo(byId("scroller").scrollHeight);
  markEnd();
}

function scrollTo(top) {
  byId("scroller").scrollTop = top;
  lastTop = byId("scroller").scrollTop;
}

function markEnd() {
  byId("to-end").hidden = below(byId("scroller")) < 4 * NEAR_THE_END_PIXELS;
}

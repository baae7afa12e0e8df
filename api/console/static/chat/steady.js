// Keeps a press that was meant for something else from answering a card.

import { byId } from "../dom.js";

// Longer than the gap in a double click.
export const MOMENT_MILLISECONDS = 600;

let timer = null;
let wasPressedEarly = false;

/** A card's buttons rest for a moment after it appears, changes, may have moved, or is uncovered. */
export function watchCards() {
  const transcript = byId("transcript");
  new MutationObserver(rest).observe(transcript, { childList: true, subtree: true });
  const sizes = new ResizeObserver(rest);
  for (const node of [transcript, byId("scroller")]) sizes.observe(node);
  for (const node of document.querySelectorAll("[popover], dialog")) {
    node.addEventListener("beforetoggle", rest);
  }
  transcript.addEventListener("pointerdown", () => (wasPressedEarly = timer !== null));
  transcript.addEventListener("keydown", dropRepeat);
  transcript.addEventListener("click", dropEarlyClick, { capture: true });
}

function rest() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    mark();
  }, MOMENT_MILLISECONDS);
  mark();
}

function mark() {
  // A button that is really disabled would lose the focus.
  for (const node of document.querySelectorAll(".approval button")) {
    node.setAttribute("aria-disabled", timer !== null);
  }
}

function dropRepeat(event) {
  const presses = event.target.matches("button") ? ["Enter", " "] : ["Enter"];
  if (event.repeat && presses.includes(event.key) && !event.target.matches("textarea")) {
    event.preventDefault();
  }
}

function dropEarlyClick(event) {
  if (!event.target.closest(".approval button")) return;
  const isByPointer = event.detail > 0;
  // Enter in a field clicks its form's button.
  if (!isByPointer && document.activeElement.matches(".approval input")) return;
  if (timer === null && !(isByPointer && wasPressedEarly)) return;
  event.preventDefault();
  event.stopPropagation();
  // So that no click of a long burst gets through.
  rest();
}

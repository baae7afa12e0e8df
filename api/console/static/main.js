// Starts the page. state/ holds what it knows; chat/, side/ and shell/ draw that and act on it.

import { watchComposer } from "./chat/composer.js";
import { watchScrolling } from "./chat/scrolling.js";
import { watchCards } from "./chat/steady.js";
import { watchLauncher } from "./debugger/launcher.js";
import { byId } from "./dom.js";
import { watchPersonal } from "./personal/dialog.js";
import { hasKeyChanged } from "./server.js";
import { closeDrawers, watchDrawers } from "./shell/drawers.js";
import { watchKeyDialog } from "./shell/key.js";
import { drawPage, watchHeader } from "./shell/page.js";
import { watchPreferences } from "./shell/preferences.js";
import { watchInspector } from "./side/inspector.js";
import { watchThreads } from "./side/threads.js";
import { forgetAllKept } from "./state/kept.js";
import { Session } from "./state/session.js";

const session = new Session(onChange);
let frame = 0;
/** The thread that the address names. */
let addressed = null;

function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    drawPage(session);
  });
}

/** The address follows a thread that was just made or deleted. */
function onChange() {
  const { threadId } = session.conversation;
  if (threadId !== addressed) {
    addressed = threadId;
    history.pushState(null, "", `#${encodeURIComponent(threadId ?? "")}`);
  }
  redraw();
}

function openAddressed() {
  closeDrawers();
  // Unlike `decodeURIComponent`, this takes a stray percent sign.
  const name = location.hash.slice(1).replace(/[&+]/g, encodeURIComponent);
  addressed = new URLSearchParams(`id=${name}`).get("id") || null;
  session.open(addressed);
  // At once, so that the next key that is pressed goes to this thread's draft.
  drawPage(session);
}

/** Only a new page is sure to hold nothing of the last key's: no draft, and no late reply. */
function startAfresh() {
  // A link to a thread outlasts only the keys that the server refused.
  if (session.contacts) history.replaceState(null, "", location.pathname + location.search);
  document.body.hidden = true;
  window.onpagehide = forgetAllKept;
  location.reload();
}

window.onhashchange = openAddressed;
// The Back button can bring back a page that was drawn for another key.
window.onpageshow = ({ persisted }) => persisted && hasKeyChanged() && startAfresh();
window.ononline = document.onvisibilitychange = () => session.check();
byId("new-thread").onclick = () => {
  closeDrawers();
  setTimeout(() => byId("question").focus());
};
// For the clock of a run.
setInterval(() => session.conversation.isBusy && redraw(), 500);
watchPreferences(redraw);
watchDrawers();
watchCards();
watchKeyDialog(() => (hasKeyChanged() ? startAfresh() : session.check()));
watchHeader(session);
watchThreads(session);
watchPersonal(redraw);
watchScrolling(session);
watchComposer(session);
watchLauncher(session, redraw);
watchInspector(redraw);
openAddressed();
session.check();

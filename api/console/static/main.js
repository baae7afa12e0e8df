// Holds what the page knows, and connects what the user does to the server.

import { Conversation } from "./conversation.js";
import { byId } from "./dom.js";
import { closeDrawers, watchDrawers } from "./drawers.js";
import { demandKey, watchKeyDialog } from "./key.js";
import { drawPage } from "./page.js";
import { watchPreferences } from "./preferences.js";
import { hasKeyChanged, request } from "./server.js";
import { watchCards } from "./steady.js";
import { say } from "./strings.js";
import { fetchThreads } from "./threads.js";

const PAGE = { threads: 50, checkpoints: 20 };

const known = {
  model: null,
  graphIds: [],
  graph: null,
  threads: [],
  threadLimit: PAGE.threads,
  checkpoints: [],
  checkpointLimit: PAGE.checkpoints,
  conversation: new Conversation(null, null, redraw),
  problem: null,
};

const actions = {
  resume: act((replies) => known.conversation.resume(replies)),
  rerun: act((checkpoint) => {
    closeDrawers();
    return known.conversation.rerun(checkpoint);
  }),
  remove: act(async (threadId) => {
    await request("DELETE", `threads/${encodeURIComponent(threadId)}`);
    if (threadId === known.conversation.threadId) location.hash = "";
    await loadThreads();
  }),
  moreThreads: act(() => loadThreads(PAGE.threads)),
  moreCheckpoints: act(() => loadCheckpoints(PAGE.checkpoints)),
  suggest(question) {
    byId("question").value = question;
    byId("question").focus();
  },
};

let frame = 0;

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => drawPage(known, actions));
}

function report(error) {
  if (error.status === 401) demandKey();
  const names = { 0: "unreachable", 401: "needsKey" };
  known.problem = error.status in names ? say(names[error.status]) : error.message;
}

/** Wraps something that the user does, so that its result or its failure gets drawn. */
function act(work) {
  return (...args) => {
    known.problem = null;
    return work(...args)
      .catch(report)
      .finally(redraw);
  };
}

async function start() {
  known.model = (await request("GET", "info")).model;
  // Not the assistants: a project's `auth` may hide those of its graphs, which anybody may run.
  const { data } = await request("GET", "v1/models");
  known.graphIds = data.map((graph) => graph.id).sort();
  await Promise.all([loadThreads(), openThread()]);
}

async function openThread() {
  closeDrawers();
  known.conversation.leave();
  const threadId = decodeURIComponent(location.hash.slice(1)) || null;
  const graphId = known.graphIds.includes("agent") ? "agent" : known.graphIds[0];
  const conversation = new Conversation(threadId, graphId, watcher());
  Object.assign(known, { conversation, checkpoints: [], checkpointLimit: PAGE.checkpoints });
  if (threadId) await conversation.open();
  else conversation.onChange();
}

/** Returns a conversation's listener, which loads again whatever a change has made stale. */
function watcher() {
  const seen = {};
  const hasChanged = (name, value) => seen[name] !== (seen[name] = value);
  return function onChange() {
    if (this !== known.conversation) return;
    const { threadId, graphId, isBusy, runId, state } = this;
    if (threadId && location.hash.length < 2) history.pushState(null, "", `#${threadId}`);
    const loads = [
      hasChanged("graph", graphId) && loadGraph(),
      hasChanged("run", `${threadId} ${runId}`) && threadId && loadThreads(),
      !isBusy && hasChanged("head", state.checkpoint?.checkpoint_id) && loadCheckpoints(),
    ].filter(Boolean);
    // These only decorate the page. A failure that matters also fails the conversation's request.
    if (loads.length) Promise.allSettled(loads).then(redraw);
    redraw();
  };
}

async function loadThreads(more = 0) {
  known.threads = await fetchThreads(known.threadLimit + more);
  known.threadLimit += more;
}

async function loadGraph() {
  const { graphId } = known.conversation;
  const graph = await request("GET", `assistants/${encodeURIComponent(graphId)}/graph`);
  if (graphId === known.conversation.graphId) known.graph = graph;
}

async function loadCheckpoints(more = 0) {
  const { conversation } = known;
  // Each checkpoint holds every message, so they are fetched only while they are on show.
  if (!conversation.threadId || !byId("history").open) return;
  const checkpointLimit = known.checkpointLimit + more;
  const checkpoints = await conversation.history(checkpointLimit);
  if (conversation === known.conversation) Object.assign(known, { checkpoints, checkpointLimit });
}

async function send() {
  const { conversation } = known;
  const question = byId("question").value.trim();
  if (!question || conversation.isBusy) return;
  byId("question").value = "";
  byId("question").focus();
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  await conversation.ask(question).catch((error) => {
    byId("question").value ||= question;
    throw error;
  });
}

/** Only a new page is sure to hold nothing of the last key's: no draft, and no late reply. */
function startAfresh() {
  // A link to a thread outlasts only the keys that the server refused.
  if (known.graphIds.length) history.replaceState(null, "", location.pathname + location.search);
  document.body.hidden = true;
  location.reload();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  act(send)();
};
byId("question").onkeydown = (event) => {
  // Enter also confirms a word in a Chinese input method. Safari marks that only with code 229.
  const isComposing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("stop").onclick = act(() => known.conversation.stop());
byId("new-thread").onclick = () => {
  closeDrawers();
  setTimeout(() => byId("question").focus());
};
byId("graph-choice").onchange = (event) => {
  known.conversation.graphId = event.target.value;
  known.conversation.onChange();
};
byId("history").ontoggle = act(() => loadCheckpoints());
window.onhashchange = act(openThread);
watchPreferences(redraw);
// The Back button can bring back a page that was drawn for another key.
window.onpageshow = ({ persisted }) => persisted && hasKeyChanged() && startAfresh();
watchDrawers();
watchCards();
watchKeyDialog(() => (hasKeyChanged() ? startAfresh() : act(start)()));
act(start)();

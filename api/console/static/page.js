// Draws the whole page from what is known. Drawing twice changes nothing.

import { checkpointItems } from "./checkpoints.js";
import { button, byId, html, reconcile } from "./dom.js";
import { drawGraph, lightGraph } from "./graph.js";
import { textOf } from "./messages.js";
import { say } from "./strings.js";
import { threadItems } from "./threads.js";
import { transcriptItems } from "./transcript.js";
import { welcomeItem } from "./welcome.js";

const NEAR_THE_END_PIXELS = 60;

export function drawPage(known, actions) {
  const { conversation, threads, threadLimit } = known;
  reconcile(byId("threads"), [
    ...threadItems(threads, conversation.threadId, actions.remove),
    threads.length >= threadLimit && moreItem(actions.moreThreads),
  ]);
  drawHeader(known);
  drawTranscript(known, actions);
  drawInspector(known, actions);
  byId("send").hidden = conversation.isBusy;
  byId("stop").hidden = !conversation.isBusy;
}

function drawHeader({ conversation, graphIds }) {
  const { threadId, graphId, messages } = conversation;
  const title = conversation.title || (messages.length ? textOf(messages[0]).slice(0, 80) : "");
  byId("title").textContent = title || threadId || say("newThread");
  document.title = title ? `${title} · Stepwell` : "Stepwell";
  const choice = byId("graph-choice");
  reconcile(
    choice,
    graphIds.map((id) => ({ key: id, build: () => html("option", {}, id) })),
  );
  choice.value = graphId;
  choice.disabled = Boolean(threadId);
  choice.hidden = graphIds.length === 0;
}

function drawTranscript({ conversation, model, problem }, actions) {
  const scroller = byId("scroller");
  const hidden = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const isEmpty = !conversation.threadId && !conversation.isBusy;
  const alert = () => html("p", { class: "notice error", role: "alert" }, problem);
  reconcile(byId("transcript"), [
    isEmpty && welcomeItem(model, conversation.graphId, actions.suggest),
    ...transcriptItems(conversation, actions.resume),
    problem && { key: "problem", shows: problem, build: alert },
  ]);
  // A screen reader then reads the answer once, and not again with each token.
  byId("transcript").setAttribute("aria-busy", conversation.isBusy);
  if (hidden < NEAR_THE_END_PIXELS && !isEmpty) scroller.scrollTop = scroller.scrollHeight;
}

function drawInspector({ conversation, graph, checkpoints, checkpointLimit }, actions) {
  const { isBusy, tasks, state } = conversation;
  const build = () => drawGraph(graph, say("graph"));
  reconcile(byId("graph"), [graph && { key: "graph", shows: graph, build }]);
  lightGraph(byId("graph"), [...tasks.values()], isBusy ? [] : (state.next ?? []));
  reconcile(byId("checkpoints"), [
    ...checkpointItems(checkpoints, isBusy, actions.rerun),
    checkpoints.length >= checkpointLimit && moreItem(actions.moreCheckpoints),
    !checkpoints.length && {
      key: "none",
      build: () => html("li", {}, html("p", {}, say("noCheckpoints"))),
    },
  ]);
}

function moreItem(showMore) {
  return {
    key: "more",
    build: () => html("li", { class: "more" }, button(say("more"), showMore, { class: "quiet" })),
  };
}

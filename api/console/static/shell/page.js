// Draws the whole page from what is known. Drawing twice changes nothing.

import { drawComposer } from "../chat/composer.js";
import { drawTranscript } from "../chat/transcript.js";
import { drawLauncher } from "../debugger/launcher.js";
import { byId, html, reconcile, setText } from "../dom.js";
import { partsOf } from "../files/message.js";
import { drawPersonal } from "../personal/dialog.js";
import { drawInspector } from "../side/inspector.js";
import { drawThreads } from "../side/threads.js";
import { isQuestion } from "../state/messages.js";
import { say } from "../strings.js";
import { demandKey } from "./key.js";

let refusal = null;

export function drawPage(session) {
  drawPersonal(session);
  drawThreads(session);
  drawHeader(session);
  drawTranscript(session);
  drawComposer(session);
  drawLauncher(session);
  drawInspector(session);
  drawConnection(session);
}

export function watchHeader(session) {
  byId("graph-choice").onchange = ({ target }) => session.conversation.keep("graph", target.value);
}

function drawHeader({ conversation, graphs, list }) {
  const { threadId, graphId, mirror, isLoaded } = conversation;
  const given = list.find(threadId)?.title || mirror.thread?.metadata.title;
  const title = String(given || partsOf(conversation.messages.find(isQuestion) ?? {}).words.slice(0, 80));
  setText(byId("title"), title || (isLoaded ? say(threadId ? "untitled" : "newThread") : ""));
  document.title = title ? `${title} · Stepwell` : "Stepwell";
  const choice = byId("graph-choice");
  const ids = [...new Set([...graphs.ids, graphId])].filter(Boolean);
  reconcile(
    choice,
    ids.map((id) => ({ key: id, build: () => html("option", {}, id) })),
  );
  if (choice.value !== graphId) choice.value = graphId;
  choice.disabled = conversation.hasOwnGraph || conversation.isBusy;
  choice.hidden = !graphId;
}

function drawConnection({ fault, conversation }) {
  const away = [fault, conversation.mirror.fault].find((each) => each?.isAway);
  setText(byId("connection"), away ? say(away.status === 503 ? "unavailable" : "unreachable") : "");
  if (fault?.status === 401 && fault !== refusal) demandKey();
  refusal = fault;
}

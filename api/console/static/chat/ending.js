// What stands after the last turn: work under way, cards to answer, or why the run ended early.

import { nodeList } from "../debugger/tasks.js";
import { button, html, setText } from "../dom.js";
import { alertOf, explainFailure } from "../faults.js";
import { isStopped } from "../state/messages.js";
import { say } from "../strings.js";
import { pauseForm } from "./pause.js";

const QUIET_SECONDS = 15;

export function endingItem(conversation) {
  const { mirror, interrupts, failure, attempts } = conversation;
  if (mirror.run) return workingItem(mirror);
  if (interrupts.length) {
    return { key: "pause", shows: [interrupts, attempts], build: () => pauseForm(conversation) };
  }
  const canGoOn = mirror.state.next?.length > 0;
  if (!failure && !canGoOn) return null;
  const goOn = (label) => canGoOn && button(say(label), () => conversation.resume());
  const words = say(whyUnfinished(conversation), { nodes: nodeList(mirror.state.next ?? []) });
  const build = () =>
    failure
      ? alertOf(explainFailure(failure), goOn("tryAgain"))
      : html("div", { class: "notice", role: "status" }, html("p", {}, words), goOn("goOn"));
  return { key: "ending", shows: [failure, canGoOn, words], build };
}

function whyUnfinished({ mirror, inputs, messages }) {
  const isEdited = mirror.state.metadata?.source === "update";
  if (isStopped(messages.at(-1))) return "stoppedMidway";
  if (!isEdited && !mirror.chosenEnd && mirror.thread.status === "interrupted")
    return "pausedBefore";
  return isEdited || inputs?.isChat === false ? "stoppedBefore" : "stoppedEarly";
}

function workingItem({ run, fault }) {
  const since = (moment) => Math.max(Math.floor((Date.now() - moment) / 1000), 0);
  const nodes = [...new Set(run.tasks.values())].join(", ");
  const doing = fault ? "reconnecting" : run.isStopping ? "stopping" : "working";
  const line = [say(doing), !fault && nodes, clock(since(run.startedAt))].filter(Boolean);
  const hint = !fault && since(run.heardAt) >= QUIET_SECONDS ? say("quiet") : "";
  const parts = () => [
    html("p", { class: "working", "aria-hidden": "true" }),
    html("p", { class: "hint" }),
  ];
  const update = ({ children }) => {
    setText(children[0], line.join(" · "));
    setText(children[1], hint);
  };
  return { key: "working", shows: [line, hint], build: () => html("div", {}, parts()), update };
}

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

// One turn: the question, the calls and words that followed, and what stands under the answer.

import { group, html } from "../dom.js";
import { writtenItem } from "../files/written.js";
import { iconButton } from "../icons.js";
import { isStopped, pairCalls, stampOf, textOf } from "../state/messages.js";
import { say } from "../strings.js";
import { answerItem, outcomeItem, usageOf } from "./answer.js";
import { callCard } from "./calls.js";
import { copyButton } from "./copy.js";
import { questionItems } from "./question.js";

export function turnItem(conversation, turn, isLast) {
  const { number, question, replies } = turn;
  const forks = conversation.mirror.forks.filter((fork) => fork.turn === number);
  const isEdited = conversation.kept.get("edit")?.turn === number;
  const open = isLast ? openStatus(conversation) : "stopped";
  const stamps = [question, ...replies].filter(Boolean).map(stampOf);
  const items = () => [
    ...(question ? questionItems(conversation, turn, forks, isEdited) : []),
    ...replyItems(conversation, replies, open),
    open === "stopped" && actionsItem(conversation, turn),
  ];
  return group(number, [stamps, forks, isEdited, open], buildTurn, items);
}

export const emptyTurnItem = ({ number }) => group(number, null, buildTurn, () => []);

const buildTurn = () => html("section", { class: "turn" });

/** What has become of the last turn's calls that have no result. */
function openStatus({ isBusy, interrupts }) {
  if (isBusy) return "running";
  return interrupts.length ? "waiting" : "stopped";
}

function replyItems(conversation, replies, open) {
  const last = open !== "running" && replies.findLast((reply) => reply.type === "ai");
  const results = pairCalls(replies);
  return replies.flatMap((message, index) => {
    if (message.type !== "ai") return [];
    const key = message.id ?? index;
    const calls = (message.tool_calls ?? []).map((call, place) => {
      const result = results.get(call);
      const shows = [stampOf(message), result ? stampOf(result) : open];
      return { key: `${key} call ${place}`, shows, build: () => callCard(call, result, open) };
    });
    const mark = () => html("p", { class: "stopped-mark" }, say("stoppedHere"));
    return [
      answerItem(key, message, conversation),
      ...calls,
      isStopped(message) && { key: `${key} stopped`, build: mark },
      message === last && writtenItem(replies),
      outcomeItem(`${key} outcome`, message),
    ];
  });
}

function actionsItem(conversation, turn) {
  const said = turn.replies.filter((reply) => reply.type === "ai" && textOf(reply).trim());
  if (!said.length) return null;
  const answer = said.at(-1);
  const askAgain = () => conversation.askAgain(turn);
  const build = () =>
    html(
      "div",
      { class: "turn-actions" },
      copyButton(say("copyAnswer"), textOf(answer)),
      turn.question && iconButton("again", say("askAgain"), askAgain, { "data-needs-idle": true }),
      usageOf(answer),
    );
  return { key: "actions", shows: [turn.question, answer].filter(Boolean).map(stampOf), build };
}

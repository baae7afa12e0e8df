// The cards of a paused run, each `{node, decided}`. The run goes on once all have an answer.

import { html } from "../dom.js";
import { spell } from "../state/messages.js";
import { approvalCard } from "./approval.js";
import { interruptCard } from "./interrupt.js";

export function pauseForm(conversation) {
  const groups = conversation.interrupts.map((interrupt) => {
    const { id, value } = interrupt;
    const memo = (index) => memoOf(conversation.kept, `${id} ${index}`);
    const requests = isApproval(value) && value.action_requests;
    const cards = requests
      ? requests.map((request, index) => approvalCard(request, memo(index)))
      : [interruptCard(interrupt, memo(0))];
    const answers = Promise.all(cards.map((card) => card.decided));
    const reply = answers.then((decisions) => [id, requests ? { decisions } : decisions[0]]);
    const error = requests && value.error && html("p", { class: "error" }, spell(value.error));
    return { reply, nodes: [error, cards.map((card) => card.node)] };
  });
  const replies = Promise.all(groups.map((group) => group.reply));
  replies.then((all) => conversation.resume(Object.fromEntries(all)));
  const nodes = groups.map((group) => group.nodes);
  return html("div", { class: "approvals" }, nodes);
}

/** A graph's own question may have such a key too, with anything in it. */
const isApproval = (value) =>
  Array.isArray(value?.action_requests) &&
  value.action_requests.length > 0 &&
  value.action_requests.every((request) => typeof request?.name === "string" && request.args);

/** What was typed into one card. A decision is never kept: only a press sends one. */
function memoOf(kept, card) {
  return {
    get: (name) => kept.get("cards")?.[`${card} ${name}`],
    set: (name, value) => kept.set("cards", { ...kept.get("cards"), [`${card} ${name}`]: value }),
  };
}

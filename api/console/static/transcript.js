// The conversation, as items for `reconcile`: messages, calls, outcomes, and what happens next.

import { approvalForm } from "./approval.js";
import { callCard } from "./calls.js";
import { button, html, link } from "./dom.js";
import { pairCalls, textOf } from "./messages.js";
import { prose } from "./prose.js";
import { say } from "./strings.js";

export function transcriptItems(conversation, resume) {
  const { messages, isBusy, state } = conversation;
  const results = pairCalls(messages);
  const turnStart = messages.findLastIndex((message) => message.type === "human");
  const isFinished = !isBusy && !state.next?.length;
  const items = messages.flatMap((message, index) => {
    const key = message.id ?? index;
    const text = textOf(message);
    if (message.type === "human") {
      return { key, shows: text, build: () => html("p", { class: "question" }, text) };
    }
    if (message.type !== "ai") return [];
    const isLatest = isFinished && index === messages.length - 1;
    const calls = (message.tool_calls ?? []).map((call) => {
      const [result, isRunning] = [results.get(call), isBusy && index > turnStart];
      const build = () => callCard(call, result, isRunning);
      return { key: `${key} call ${call.id}`, shows: result ? [result.id] : isRunning, build };
    });
    return [
      text.trim() && { key, shows: text, build: () => prose(text) },
      ...calls,
      outcomeItem(`${key} outcome`, isLatest ? state.values : message.response_metadata),
    ];
  });
  return [...items, endingItem(conversation, resume)];
}

function outcomeItem(key, fields) {
  if (!fields?.usage || !fields.stop_reason) return null;
  const { sources = [], unsupported = [], stop_reason: reason, usage } = fields;
  const warn = (text) => html("p", { class: "warning" }, text);
  const source = ({ title, url }) => html("li", {}, link(url, title || url));
  const build = () =>
    html(
      "footer",
      { class: "outcome" },
      reason !== "answered" && warn(say(`stop.${reason}`)),
      unsupported.length > 0 &&
        warn(say("unsupported", { figures: unsupported.join(say("comma")) })),
      sources.length > 0 &&
        html("ol", { class: "sources", "aria-label": say("sources") }, sources.map(source)),
      html(
        "p",
        { class: "usage" },
        reason === "answered" && `${say("answered")} · `,
        say("usage", usage),
      ),
    );
  return { key, shows: [sources, unsupported, reason, usage], build };
}

function endingItem({ isBusy, isOffline, interrupts, state, failure, tasks, attempts }, resume) {
  const item = (shows, build) => ({ key: "ending", shows, build });
  if (isBusy) {
    const nodes = [...new Set(tasks.values())].join(", ");
    const text = isOffline ? say("reconnecting") : nodes || say("working");
    return item(text, () =>
      html("p", { class: "working", "aria-hidden": !isOffline && "true" }, text),
    );
  }
  if (interrupts.length) {
    return item([interrupts, attempts], () => approvalForm(interrupts, resume));
  }
  const error = failure ?? state.tasks?.find((task) => task.error)?.error;
  const canGoOn = state.next?.length > 0;
  if (!error && !canGoOn) return null;
  return item([error, canGoOn], () =>
    html(
      "div",
      { class: error ? "notice error" : "notice", role: error ? "alert" : "status" },
      html("p", {}, error || say("stopped")),
      canGoOn && button(say(error ? "tryAgain" : "goOn"), () => resume()),
    ),
  );
}

// A node's work in one step, and the words for a step.

import { button, exact, html } from "../dom.js";
import { kindOf } from "../json.js";
import { say } from "../strings.js";
import { START } from "./steps.js";
import { tree } from "./tree.js";

export function duration(milliseconds) {
  if (milliseconds === undefined) return "";
  if (milliseconds < 1000) return say("milliseconds", { count: Math.max(milliseconds, 0) });
  return say("seconds", { count: Math.round(milliseconds / 100) / 10 });
}

/** Names a node once, however many times it ran. */
export function nodeList(names) {
  const groups = [...Map.groupBy(names, (name) => name)];
  return groups.map(([name, all]) => (all.length > 1 ? `${name} ×${all.length}` : name)).join(", ");
}

export function titleOf({ next }) {
  if (next.includes(START)) return say("beforeInput");
  return next.length ? say("before", { nodes: nodeList(next) }) : say("finished");
}

/** How a checkpoint came about. */
export function causeOf({ source, ran, milliseconds }) {
  const names = ran.map(({ name }) => name);
  if (names.includes(START)) return say("afterInput");
  if (!names.length) return say(`source.${source}`);
  return [say("after", { nodes: nodeList(names) }), duration(milliseconds)]
    .filter(Boolean)
    .join(" · ");
}

/** A stream has an error's name and message, and the history has them in one text. */
const faultOf = (error) => (typeof error === "string" ? error : `${error.error}: ${error.message}`);

export function statusOf({ result, error, interrupts }) {
  if (result != null && !error) return "done";
  if (error) return faultOf(error).startsWith("CancelledError") ? "stopped" : "failed";
  return interrupts?.length ? "waiting" : "pending";
}

/** `enter(task)` opens a subgraph. `aside` stands at the end of the heading. */
export function taskView(task, { enter, aside, status = statusOf(task) }) {
  const { name, result, error, interrupts, checkpoint } = task;
  const isSilent = kindOf(result) === "object" && !Object.keys(result).length;
  const mark = status !== "done" && html("span", { class: "status" }, say(status));
  const asked = ({ value }) =>
    html("div", { class: "asked" }, html("small", {}, say("interrupt")), tree(value));
  return html(
    "section",
    { class: `task ${status}` },
    html("header", {}, html("code", {}, exact(name)), mark, aside),
    (interrupts ?? []).map(asked),
    status === "failed" && html("pre", { class: "error" }, faultOf(error)),
    status === "done" && (isSilent ? html("p", { class: "none" }, say("noUpdate")) : tree(result)),
    checkpoint && enter && button(say("enterSubgraph"), () => enter(task), { class: "link" }),
  );
}

// A thread as its runs: each one's input, what each node returned, and the output.

import { copyButton } from "../chat/copy.js";
import { versions } from "../chat/question.js";
import { holdScroller } from "../chat/scrolling.js";
import { button, html, setText } from "../dom.js";
import { problemItem } from "../faults.js";
import { kindOf, pick } from "../json.js";
import { Loaded } from "../side/loaded.js";
import { say } from "../strings.js";
import { openTrail, within } from "./opened.js";
import { START } from "./steps.js";
import { duration, statusOf, taskView } from "./tasks.js";
import { tree } from "./tree.js";

const PAGE = 40;
const MOST_LIVE = 200;

export const traced = new Loaded();
/** A run stays on show after its end, until the steps that it stored have been read. */
const lastRuns = new WeakMap();

export function traceItems({ conversation, contacts }) {
  const { mirror, kept, graphId } = conversation;
  const end = mirror.run?.base === undefined ? mirror.state.checkpoint_id : mirror.run.base;
  const path = mirror.branches?.pathTo(end) ?? [];
  const ids = path.slice(-(kept.get("traced") ?? PAGE));
  const version = JSON.stringify([contacts, end, ids.length, mirror.thread?.state_updated_at]);
  const load = async () => ({
    version,
    steps: (await mirror.steps?.read(ids, mirror.branches)) ?? [],
  });
  traced.want(conversation, version, load);
  const isCurrent = traced.data?.version === version;
  if (mirror.run || isCurrent) lastRuns.set(conversation, mirror.run);
  const run = lastRuns.get(conversation);
  if (!end && !run) return [{ key: "intro", shows: graphId, build: () => intro(graphId) }];
  const steps = traced.data?.steps ?? [];
  const stored = steps.flatMap((step, at) => stepItems(conversation, step, steps[at + 1], run));
  const isStored = new Set(stored.map((item) => item?.key));
  return [
    path.length > ids.length && earlierItem(conversation, ids.length),
    ...stored,
    ...(run ? liveItems(conversation, run).filter((item) => !isStored.has(item.key)) : []),
    isCurrent && !run && !mirror.state.next.length && outputItem(conversation),
    problemItem("trace", !traced.fault?.isAway && traced.fault),
  ];
}

const intro = (graph) =>
  html(
    "section",
    { class: "welcome" },
    html("h3", {}, say("runGraph", { graph })),
    html("p", {}, say("runHelp")),
  );

function earlierItem(conversation, count) {
  const more = () => {
    holdScroller(conversation);
    conversation.keep("traced", count + PAGE);
  };
  return {
    key: "earlier",
    shows: count,
    build: () => button(say("earlierSteps"), more, { class: "link" }),
  };
}

function stepItems(conversation, step, after, run) {
  const open = (id, label) =>
    button(label, () => openTrail(conversation, [{ id }]), {
      class: "link",
      title: say("openCheckpoint"),
    });
  const fork = !run && conversation.mirror.forks.find(({ id }) => id === step.id);
  const line = (label) => () =>
    html(
      "div",
      { class: "milestone" },
      label && open(step.id, say(label)),
      fork && versions(conversation, fork),
    );
  const isEnd = !step.next.length && (after || run) && step.source === "loop";
  const label = isEnd
    ? "finished"
    : ["update", "fork"].includes(step.source) && `source.${step.source}`;
  const taskItem = (task) => {
    const enter = () => openTrail(conversation, [{ id: after?.id ?? step.id }, within(task)]);
    const aside = () => open(after?.id ?? step.id, duration(after?.milliseconds) || say("open"));
    const build = () =>
      task.name === START
        ? inputCard(conversation, task.result)
        : taskView(task, { enter, aside: aside() });
    return { key: task.id, shows: [statusOf(task), after?.id], build };
  };
  const isLeft = !after && run && step.id !== conversation.mirror.state.checkpoint_id;
  const tasks = isLeft ? [] : step.tasks.filter((task) => countsOn(task, after, run));
  return [
    (label || fork) && { key: step.id, shows: [label, fork], build: line(label) },
    ...tasks.map(taskItem),
  ];
}

/** Where an edit or a copy follows, what the tasks did belongs to another branch. */
function countsOn(task, after, run) {
  const status = statusOf(task);
  if (after) return after.source === "loop" || (after.source === "input" && status === "failed");
  return status === "done" || (status === "failed" && !run);
}

function liveItems(conversation, run) {
  const taskItem = (task) => {
    const status = task.isRunning ? "running" : statusOf(task);
    return { key: task.id, shows: status, build: () => taskView(task, { status }) };
  };
  const wordsItem = ({ id, content }) => ({
    key: id,
    shows: content.length,
    build: () => html("p", { class: "words" }),
    update: (node) => setText(node, content),
  });
  const input = run.input != null && {
    key: "input",
    build: () => inputCard(conversation, run.input),
  };
  const tasks = [...run.steps.values()].slice(-MOST_LIVE);
  return [input, ...tasks.map(taskItem), ...run.unfinished.map(wordsItem)].filter(Boolean);
}

function card(title, value, ...tools) {
  const copy = copyButton(say("copyJson"), () => JSON.stringify(value, null, 2));
  const header = html("header", {}, html("h3", {}, say(title)), tools, copy);
  return html("section", { class: `card card-${title}` }, header, tree(value));
}

function inputCard(conversation, value) {
  return card(
    "input",
    value,
    button(say("useAgain"), () => conversation.refill(value), { class: "link" }),
  );
}

function outputItem(conversation) {
  const { checkpoint_id: id, values } = conversation.mirror.state;
  const keys = conversation.inputs.forms.outputKeys;
  const isNarrowed = keys && kindOf(values) === "object";
  const output = () => (isNarrowed ? pick(values, (key) => keys.includes(key)) : values);
  const open = () =>
    button(say("openCheckpoint"), () => openTrail(conversation, [{ id }]), { class: "link" });
  return { key: "output", shows: id, build: () => card("output", output(), open()) };
}

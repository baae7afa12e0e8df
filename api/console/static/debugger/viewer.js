// The open checkpoint, which takes the place of all else in the right column.

import { copyButton } from "../chat/copy.js";
import { button, byId, exact, html, reconcile, setText } from "../dom.js";
import { problemItem } from "../faults.js";
import { iconButton } from "../icons.js";
import { kindOf } from "../json.js";
import { closeDrawers } from "../shell/drawers.js";
import { Loaded } from "../side/loaded.js";
import { Branches } from "../state/branches.js";
import { say } from "../strings.js";
import { changesView } from "./changes.js";
import { editorView, revisionAt, setRevision } from "./editor.js";
import { openTrail, trailOf, within } from "./opened.js";
import { START, Steps } from "./steps.js";
import { causeOf, taskView, titleOf } from "./tasks.js";
import { paged, tree } from "./tree.js";

export const opened = new Loaded();

let shown = null;

export function drawViewer(session) {
  const { conversation, contacts } = session;
  const trail = conversation.isLoaded && conversation.threadId ? trailOf(conversation) : [];
  byId("inspector").classList.toggle("viewing", trail.length > 0);
  if (conversation !== shown || !trail.length) reconcile(byId("checkpoint"), []);
  shown = conversation;
  const version = JSON.stringify([contacts, trail, conversation.mirror.thread?.state_updated_at]);
  opened.want(
    trail.length && conversation,
    version,
    async () => trail.length && load(session, trail),
  );
  if (!trail.length) return;
  const found = !opened.fault && opened.data;
  reconcile(byId("checkpoint"), [
    headItem(conversation, found),
    problemItem("fault", opened.fault),
    found?.isEmpty && {
      key: "empty",
      build: () => html("p", { class: "none" }, say("notEntered")),
    },
    ...(found?.step ? bodyItems(conversation, found) : []),
  ]);
}

async function load({ conversation: { mirror, graphId }, graphs }, trail) {
  const { namespace, id: asked } = trail.at(-1);
  const steps = namespace ? new Steps(mirror.path, namespace) : mirror.steps;
  const branches = namespace ? new Branches(mirror.path) : mirror.branches;
  if (namespace) branches.take(await steps.links());
  const id = asked ?? branches.latest;
  if (!id) return { trail, isEmpty: true };
  const parent = branches.parentOf(id);
  const [state, before, [step], drawing, schemas] = await Promise.all([
    steps.stateAt(id),
    branches.has(parent) && steps.stateAt(parent),
    steps.read([id], branches),
    graphs.describe(graphId, "graph"),
    graphs.describe(graphId, "schemas"),
  ]);
  const nodes = (drawing?.nodes ?? []).map((node) => node.id).filter((name) => name !== "__end__");
  const keys = Object.keys(schemas?.state_schema?.properties ?? {});
  return { trail, branches, step, state, before: before ? before.values : {}, nodes, keys };
}

/** The branch along which the arrows go: the one on show, if the checkpoint is on that. */
function pathThrough({ mirror }, { branches, step }) {
  const path = branches.pathTo(mirror.state.checkpoint_id);
  return path.includes(step.id) ? path : branches.pathTo(branches.endOf(step.id));
}

/** Its controls stay through each move, so that they keep the focus and a drag goes on. */
function headItem(conversation, found) {
  const trail = trailOf(conversation);
  const isCurrent = found?.step && found.trail.at(-1).namespace === trail.at(-1).namespace;
  const path = isCurrent ? pathThrough(conversation, found) : [];
  const at = path.indexOf(trail.at(-1).id ?? found?.step?.id);
  const moveTo = (place) => () =>
    openTrail(conversation, trail.with(-1, { ...trail.at(-1), id: path[place()] }));
  const build = () => {
    const slider = html("input", { type: "range", min: 0 });
    const parts = [iconButton("previous", ""), slider, iconButton("next", ""), html("small", {})];
    return html("header", {}, button("", null, { class: "quiet" }), html("div", {}, parts));
  };
  const update = ({ children: [back, mover] }) => {
    const [earlier, slider, later, count] = mover.children;
    const name = (node, label) => (node.title = node.ariaLabel = say(label));
    setText(back, `← ${say(trail.length > 1 ? "leaveSubgraph" : "back")}`);
    back.onclick = () => openTrail(conversation, trail.slice(0, -1));
    mover.hidden = at < 0;
    Object.assign(earlier, { disabled: at <= 0, onclick: moveTo(() => at - 1) });
    Object.assign(later, { disabled: at >= path.length - 1, onclick: moveTo(() => at + 1) });
    Object.assign(slider, {
      max: path.length - 1,
      value: at,
      onchange: moveTo(() => +slider.value),
    });
    name(earlier, "earlierStep");
    name(later, "laterStep");
    name(slider, "checkpoints");
    setText(count, `${at + 1} / ${path.length}`);
  };
  return { key: "head", shows: [trail, at, path.length, path.at(-1)], build, update };
}

function bodyItems(conversation, found) {
  const { trail, step, state, before } = found;
  const isEdited = trail.length === 1 && Boolean(revisionAt(conversation, step.id));
  const isOnBranch = conversation.mirror.branches
    .pathTo(conversation.mirror.state.checkpoint_id)
    .includes(trail[0].id);
  const item = (key, shows, build) => ({ key, shows: [step.id, shows], build });
  const heading = item("heading", [isEdited, isOnBranch, conversation.isBusy], () =>
    html("div", {}, headingOf(found), !isEdited && actionsOf(conversation, found, isOnBranch)),
  );
  if (isEdited)
    return [heading, item("editor", null, () => editorView(conversation, state, found))];
  const taskList = (tasks) => {
    const enter = (task) => openTrail(conversation, [...trail, within(task)]);
    return paged(tasks, (task) => taskView(task, { enter }));
  };
  const copy = copyButton(say("copyState"), () => JSON.stringify(state.values, null, 2));
  const { checkpoint, metadata } = state;
  return [
    heading,
    item("changes", null, () => part("changes", changesView(before, state.values))),
    item("state", null, () => part("state", [copy, tree(state.values)])),
    step.ran.length > 0 && item("ran", null, () => part("ran", taskList(step.ran))),
    step.tasks.length > 0 &&
      item("next", step.tasks, () => part("nextTasks", taskList(step.tasks))),
    item("metadata", null, () => part("metadata", tree({ ...checkpoint, ...metadata }))),
  ];
}

/** A part that was folded stays so from one checkpoint to the next. */
const folded = new Set(["metadata"]);

function part(title, content) {
  const ontoggle = ({ target }) => folded[target.open ? "delete" : "add"](title);
  const attributes = { class: `part part-${title}`, open: !folded.has(title), ontoggle };
  return html("details", attributes, html("summary", {}, say(title)), content);
}

function headingOf({ trail, step }) {
  const inside = trail.slice(1).map(({ name }) => `${exact(name)} › `);
  const form = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };
  const time = new Date(step.time).toLocaleString(document.documentElement.lang, form);
  return [
    html("h3", {}, inside, titleOf(step)),
    html("p", { class: "cause" }, causeOf(step), " · ", time),
  ];
}

function actionsOf(conversation, { trail, step, state, branches }, isOnBranch) {
  if (trail.length > 1) return null;
  const offer = (label, act) => button(say(label), act, { disabled: conversation.isBusy });
  const rerun = () => {
    closeDrawers();
    openTrail(conversation, []);
    conversation.rerun(step.id);
  };
  // What is written before the input would be written over by it.
  const canEdit = kindOf(state.values) === "object" && step.source !== "input";
  return html(
    "div",
    { class: "actions" },
    canEdit && offer("editState", () => setRevision(conversation, step.id, {})),
    step.next.length > 0 && !step.next.includes(START) && offer("rerun", rerun),
    !isOnBranch && offer("showBranch", () => conversation.switchTo(branches.endOf(step.id))),
  );
}

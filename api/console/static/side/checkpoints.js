// The panel of a thread's checkpoints, newest first, a page at a time.

import { openTrail } from "../debugger/opened.js";
import { START } from "../debugger/steps.js";
import { causeOf, statusOf, titleOf } from "../debugger/tasks.js";
import { glance } from "../debugger/tree.js";
import { button, html } from "../dom.js";
import { closeDrawers } from "../shell/drawers.js";
import { messagesIn, textOf } from "../state/messages.js";
import { say } from "../strings.js";

const PAGE = 20;

function pagingOf({ mirror, kept }) {
  const ids = mirror.branches?.ids.reverse() ?? [];
  const last = Math.max(Math.ceil(ids.length / PAGE) - 1, 0);
  const page = Math.min(kept.get("checkpoints") ?? 0, last);
  return { page, last, ids: ids.slice(page * PAGE, (page + 1) * PAGE) };
}

export const checkpointsPanel = {
  id: "history",
  title: "checkpoints",
  version: ({ conversation }) => [
    pagingOf(conversation).ids,
    conversation.mirror.thread?.state_updated_at,
  ],

  async load({ conversation }) {
    const { steps, branches } = conversation.mirror;
    return steps?.read(pagingOf(conversation).ids, branches) ?? [];
  },

  items(steps, { conversation }) {
    const { mirror, isBusy } = conversation;
    const shown = new Set(mirror.branches?.pathTo(mirror.state.checkpoint_id));
    // Running from before the input is the same as running from the checkpoint after it.
    const rows = steps
      .filter((step) => !step.next.includes(START))
      .map((step) => {
        const isOnBranch = shown.has(step.id);
        const build = () => row(step, isOnBranch, conversation);
        return { key: step.id, shows: [isBusy, isOnBranch, step.tasks.map(statusOf)], build };
      });
    const none = { key: "none", build: () => html("li", {}, html("p", {}, say("noCheckpoints"))) };
    return [pagerItem(conversation), ...rows, !steps.length && none];
  },
};

function pagerItem(conversation) {
  const { page, last } = pagingOf(conversation);
  const turn = (label, to) => {
    const disabled = to === page || to < 0 || to > last;
    return button(say(label), () => conversation.keep("checkpoints", to), {
      class: "link",
      disabled,
    });
  };
  const build = () =>
    html(
      "li",
      { class: "pager" },
      [turn("newest", 0), turn("newer", page - 1)],
      `${page + 1} / ${last + 1}`,
      [turn("older", page + 1), turn("oldest", last)],
    );
  return last > 0 && { key: "pager", shows: [conversation.threadId, page, last], build };
}

function row(step, isOnBranch, conversation) {
  const { id, time, next, tasks } = step;
  const form = { hourCycle: "h23" };
  const clock = new Date(time).toLocaleTimeString(document.documentElement.lang, form);
  const rerun = () => {
    closeDrawers();
    conversation.rerun(id);
  };
  const trouble = ["failed", "waiting"].find((status) => tasks.map(statusOf).includes(status));
  const preview = previewOf(step);
  return html(
    "li",
    { class: isOnBranch ? "checkpoint" : "checkpoint abandoned" },
    button(titleOf(step), () => openTrail(conversation, [{ id }]), { class: "opener" }),
    html("time", { datetime: time }, isOnBranch ? clock : say("otherBranch")),
    html("p", {}, trouble && html("span", { class: trouble }, say(trouble), " · "), causeOf(step)),
    preview && html("p", { class: "preview" }, preview),
    next.length > 0 &&
      button(say("rerun"), rerun, { class: "link", disabled: conversation.isBusy }),
  );
}

/** What the step wrote. */
function previewOf({ ran }) {
  const results = ran.map(({ result }) => result);
  const last = results.flatMap(messagesIn).at(-1);
  if (!last) return ran.length > 0 && glance(results);
  const tools =
    last.type === "tool" ? last.name : last.tool_calls?.map((call) => call.name).join(", ");
  return glance(tools || textOf(last));
}

// The panel of a thread's checkpoints, newest first.

import { button, html } from "../dom.js";
import { request } from "../server.js";
import { closeDrawers } from "../shell/drawers.js";
import { messagesIn, textOf } from "../state/messages.js";
import { say } from "../strings.js";

const PAGE = 20;
const MOST = 1000;

const limitOf = (conversation) => conversation.kept.get("checkpoints") ?? PAGE;

export const checkpointsPanel = {
  id: "history",
  title: "checkpoints",
  version: ({ conversation }) => [conversation.mirror.branches?.latest, limitOf(conversation)],

  async load({ conversation }) {
    if (!conversation.threadId) return [];
    return request("POST", `${conversation.mirror.path}/history`, { limit: limitOf(conversation) });
  },

  items(states, { conversation }) {
    const { mirror, isBusy } = conversation;
    const shown = new Set(mirror.branches?.pathTo(mirror.state.checkpoint_id));
    // Running from before the input is the same as running from the checkpoint after it.
    const steps = states.filter((state) => !state.next.includes("__start__"));
    const rows = steps.map((state) => {
      const isOnBranch = shown.has(state.checkpoint_id);
      const build = () => row(state, isOnBranch, conversation);
      return { key: state.checkpoint_id, shows: [isBusy, isOnBranch], build };
    });
    const hasMore = states.length >= limitOf(conversation) && states.length < MOST;
    const none = { key: "none", build: () => html("li", {}, html("p", {}, say("noCheckpoints"))) };
    return [...rows, hasMore && moreItem(conversation), !states.length && none];
  },
};

function moreItem(conversation) {
  const showMore = () => conversation.keep("checkpoints", limitOf(conversation) + PAGE);
  const build = () => html("li", {}, button(say("more"), showMore, { class: "quiet" }));
  return { key: "more", shows: conversation.threadId, build };
}

function row({ checkpoint, created_at: time, next, values }, isOnBranch, conversation) {
  const nodes = [...new Set(next)].join(", ");
  const last = messagesIn(values).at(-1);
  const tools =
    last?.type === "tool" ? last.name : last?.tool_calls?.map((call) => call.name).join(", ");
  const preview = last && (tools || textOf(last));
  const clock = new Date(time).toLocaleTimeString(document.documentElement.lang, { hour12: false });
  const rerun = () => {
    closeDrawers();
    conversation.rerun(checkpoint);
  };
  return html(
    "li",
    { class: !isOnBranch && "abandoned" },
    html("strong", {}, nodes ? say("before", { nodes }) : say("finished")),
    html("time", { datetime: time }, isOnBranch ? clock : say("otherBranch")),
    preview && html("p", {}, preview.slice(0, 120)),
    nodes && button(say("rerun"), rerun, { class: "quiet", disabled: conversation.isBusy }),
  );
}

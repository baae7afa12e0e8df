// A thread's checkpoints, newest first, as items for `reconcile`.

import { button, html } from "./dom.js";
import { textOf } from "./messages.js";
import { say } from "./strings.js";

export function checkpointItems(states, isBusy, rerun) {
  let ancestor = states[0]?.checkpoint.checkpoint_id;
  return states.map((state) => {
    const key = state.checkpoint.checkpoint_id;
    const isOnBranch = key === ancestor;
    if (isOnBranch) ancestor = state.parent_checkpoint?.checkpoint_id;
    // Running from before the input is the same as running from the checkpoint after it.
    if (state.next.includes("__start__")) return null;
    return { key, shows: [isBusy, isOnBranch], build: () => row(state, isOnBranch, isBusy, rerun) };
  });
}

function row({ checkpoint, created_at: time, next, values }, isOnBranch, isBusy, rerun) {
  const nodes = [...new Set(next)].join(", ");
  const last = values?.messages?.at?.(-1);
  const tools =
    last?.type === "tool" ? last.name : last?.tool_calls?.map((call) => call.name).join(", ");
  const preview = last && (tools || textOf(last));
  const clock = new Date(time).toLocaleTimeString(document.documentElement.lang, { hour12: false });
  return html(
    "li",
    { class: !isOnBranch && "abandoned" },
    html("strong", {}, nodes ? say("before", { nodes }) : say("finished")),
    html("time", { datetime: time }, isOnBranch ? clock : say("otherBranch")),
    preview && html("p", {}, preview.slice(0, 120)),
    nodes && button(say("rerun"), () => rerun(checkpoint), { class: "quiet", disabled: isBusy }),
  );
}

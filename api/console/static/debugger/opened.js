// Which checkpoint is open: one of the thread's, and then one in each subgraph that was entered.

import { byId } from "../dom.js";

/** A list of `{id}`, with the `namespace` and `name` of each subgraph. No id means its last. */
export const trailOf = (conversation) => conversation.kept.get("trail") ?? [];

export function openTrail(conversation, trail) {
  conversation.keep("trail", trail.length && trail);
  // On a narrow screen the column is a drawer.
  if (trail.length && !byId("inspector").checkVisibility()) byId("inspector").showPopover();
}

export const within = ({ name, checkpoint }) => ({ name, namespace: checkpoint.checkpoint_ns });

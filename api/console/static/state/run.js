// A run under way, and what it has streamed.

import { events, request } from "../server.js";
import { messagesIn, textOf } from "./messages.js";

export const STREAM = {
  stream_mode: ["values", "updates", "messages-tuple", "tasks"],
  stream_subgraphs: true,
  stream_resumable: true,
};

export class Run {
  /** Null until the server has taken the run. */
  id = null;
  /** The thread's values as this run last had them, if that is known. */
  values = null;
  /** Messages that are not in `values` yet, by id. */
  fresh = new Map();
  /** The names of the nodes at work, by task id. */
  tasks = new Map();
  /** Every task so far, by id, as the history will have it. One at work `isRunning`. */
  steps = new Map();
  /** If this page started the run: its input, and the checkpoint from which it goes on. */
  input = null;
  base = undefined;
  /** The form that gave the input, to be emptied once the server has it. */
  sheet = null;
  startedAt = Date.now();
  heardAt = Date.now();
  isStopping = false;
  #lastEventId = "-1";

  /** The run that keeps a thread busy, which is `known` if it has not changed. */
  static async find(threadPath, known, signal) {
    const list = (status) => request("GET", `${threadPath}/runs?status=${status}`, null, signal);
    // In the order that a run passes through, so that none is missed between the two.
    const waiting = (await list("pending")).findLast((run) => !run.kwargs.after_seconds);
    const found = (await list("running"))[0] ?? waiting;
    if (!found) return null;
    if (found.run_id === known?.id) return known;
    return Object.assign(new Run(), { id: found.run_id, startedAt: Date.parse(found.created_at) });
  }

  /** The replies that a model has begun and not finished. */
  get unfinished() {
    return [...this.fresh.values()].filter((message) => "draftOf" in message && message.content);
  }

  /** Takes the events after the last one seen, until the stream ends. */
  async follow(threadPath, signal, onChange) {
    const path = `${threadPath}/runs/${this.id}/stream`;
    const headers = { "last-event-id": this.#lastEventId };
    for await (const { id, event, data } of events(path, headers, signal)) {
      this.#lastEventId = id ?? this.#lastEventId;
      this.heardAt = Date.now();
      const [kind, ...subgraph] = event.split("|");
      this.#apply(kind, data, subgraph.join("|"));
      onChange();
    }
  }

  #apply(kind, data, subgraph) {
    if (kind === "messages") {
      this.#addChunk(data[0], subgraph);
    } else if (kind === "updates") {
      const updates = Object.values(data ?? {}).flat();
      for (const message of updates.flatMap(messagesIn)) {
        if (message.id && message.type !== "remove") this.fresh.set(message.id, message);
      }
    } else if (kind === "values" && !subgraph) {
      this.values = data;
      this.fresh.clear();
    } else if (kind === "tasks") {
      this.#noteTask(data, nodePath(subgraph, data.name));
    }
  }

  #noteTask({ id, result, error, interrupts }, name) {
    const isRunning = result === undefined;
    if (isRunning) this.tasks.set(id, name);
    else this.tasks.delete(id);
    const returned = interrupts?.length ? null : result;
    this.steps.set(id, { id, name, isRunning, result: returned, error, interrupts });
  }

  #addChunk(chunk, subgraph) {
    if (chunk.type !== "AIMessageChunk") return;
    // A model that has to try again starts a new message, which replaces its unfinished one.
    for (const [id, { draftOf }] of this.fresh) {
      if (draftOf === subgraph && id !== chunk.id) this.fresh.delete(id);
    }
    const content = (this.fresh.get(chunk.id)?.content ?? "") + textOf(chunk);
    this.fresh.set(chunk.id, { id: chunk.id, type: "ai", content, draftOf: subgraph });
  }
}

/** A node as the graph's drawing names it: `outer:inner`, without the ids of their tasks. */
function nodePath(subgraph, name) {
  const outer = subgraph.split("|").filter((part) => part.includes(":"));
  return [...outer.map((part) => part.split(":")[0]), name].join(":");
}

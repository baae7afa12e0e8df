// The tree of a thread's checkpoints. A branch is the path from the root to a leaf, its end.

import { request } from "../server.js";
import { isQuestion, messagesIn } from "./messages.js";

export class Branches {
  #path;
  #parents = new Map();
  /** In which turn each fork lies. A checkpoint never changes, so this is asked once. */
  #turns = new Map();

  constructor(threadPath) {
    this.#path = threadPath;
  }

  async load(signal) {
    this.take(await request("GET", `${this.#path}/branches`, null, signal));
  }

  take(links) {
    this.#parents = new Map(links.map((link) => [link.checkpoint_id, link.parent_checkpoint_id]));
  }

  has(checkpointId) {
    return this.#parents.has(checkpointId);
  }

  /** Oldest first. */
  get ids() {
    return [...this.#parents.keys()];
  }

  get latest() {
    return this.ids.at(-1);
  }

  parentOf(checkpointId) {
    return this.#parents.get(checkpointId);
  }

  /** The latest end to which a checkpoint leads. */
  endOf(checkpointId) {
    return this.#latestEnds().get(checkpointId);
  }

  /** The checkpoints of a branch, oldest first. */
  pathTo(end) {
    const path = [];
    for (let id = end; this.has(id); id = this.#parents.get(id)) path.push(id);
    return path.reverse();
  }

  /** Where others leave a branch: `{id, turn, ends, current}`, with the latest end of each way. */
  async forksOn(end, signal) {
    const children = Map.groupBy(this.#parents.keys(), (id) => this.#parents.get(id));
    const ends = this.#latestEnds();
    const forks = [];
    for (const id of this.pathTo(end)) {
      const parent = this.#parents.get(id);
      const ways = children.get(parent);
      if (ways.length < 2) continue;
      const turn = this.has(parent) ? await this.#turnAfter(parent, signal) : 0;
      forks.push({ id, turn, ends: ways.map((way) => ends.get(way)), current: ways.indexOf(id) });
    }
    return forks;
  }

  /**
   * The checkpoint of a branch from which to ask a turn's question anew, with its messages.
   * `given` is all the input that came with the question.
   */
  async before(end, { number, question }) {
    const path = this.pathTo(end);
    const holdsIt = ({ messages }) =>
      question.id
        ? messages.some(({ id }) => id === question.id)
        : messages.filter(isQuestion).length > number;
    let [low, high] = [0, path.length];
    let found = null;
    while (low < high) {
      const middle = (low + high) >> 1;
      const read = await this.#read(path[middle]);
      if (holdsIt(read)) high = middle;
      else [low, found] = [middle + 1, read];
    }
    const given = found?.isInput ? await this.#inputAt(found.id) : {};
    // Each version of a question starts from the first one's input, so they make a single fork.
    for (const id of path.slice(0, Math.max(low - 1, 0)).reverse()) {
      const read = await this.#read(id);
      if (!read.isInput) break;
      found = read;
    }
    return found && { ...found, given };
  }

  async #inputAt(id) {
    const { tasks } = await request("GET", `${this.#path}/state/${id}?select=tasks`);
    return tasks[0]?.result;
  }

  #latestEnds() {
    const ends = new Map();
    for (const [id, parent] of [...this.#parents].reverse()) {
      if (!ends.has(id)) ends.set(id, id);
      if (!ends.has(parent) || ends.get(parent) < ends.get(id)) ends.set(parent, ends.get(id));
    }
    return ends;
  }

  async #turnAfter(id, signal) {
    if (!this.#turns.has(id)) {
      const { messages, isInput, isEnd } = await this.#read(id, signal);
      const asked = messages.filter(isQuestion).length;
      this.#turns.set(id, isInput || isEnd ? asked : asked - 1);
    }
    return this.#turns.get(id);
  }

  async #read(id, signal) {
    const path = `${this.#path}/state/${id}?select=values.messages&select=next&select=metadata`;
    const { values, next, metadata } = await request("GET", path, null, signal);
    const isInput = metadata.source === "input";
    return { id, messages: messagesIn(values), isInput, isEnd: next.length === 0 };
  }
}

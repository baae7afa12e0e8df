// The steps of a thread, or of one run of a subgraph: its checkpoints without their values.

import { request } from "../server.js";

const PAGE = 25;
const MOST = 1000;
const OUTLINE = [
  "checkpoint_id",
  "parent_checkpoint_id",
  "created_at",
  "next",
  "tasks",
  "metadata",
];

export const START = "__start__";

export class Steps {
  #path;
  #checkpoint;
  /** Only those that have a successor: the tasks of any other may yet finish. */
  #settled = new Map();
  #starts = new Map();

  constructor(threadPath, namespace = "") {
    this.#path = threadPath;
    this.#checkpoint = namespace ? { checkpoint_ns: namespace } : undefined;
  }

  /** Each checkpoint's id with its parent's, oldest first. */
  async links() {
    const links = [];
    do {
      const select = ["checkpoint_id", "parent_checkpoint_id"];
      links.push(...(await this.#history(MOST, links.at(-1)?.checkpoint_id, select)));
    } while (links.length && links.length % MOST === 0 && links.at(-1).parent_checkpoint_id);
    return links.reverse();
  }

  /** Each has the checkpoint's `tasks`, and of the step that led to it `ran` and `milliseconds`. */
  async read(ids, branches) {
    const parents = ids.map((id) => branches.parentOf(id)).filter((id) => branches.has(id));
    const found = await this.#outlines([...ids, ...parents], branches);
    const known = ids.filter((id) => found.has(id));
    return Promise.all(
      known.map((id) => this.#step(found.get(id), found.get(branches.parentOf(id)))),
    );
  }

  async stateAt(id) {
    const checkpoint = { ...this.#checkpoint, checkpoint_id: id };
    return request("POST", `${this.#path}/state/checkpoint`, { checkpoint });
  }

  #history(limit, before, select) {
    const query = { limit, before, select, checkpoint: this.#checkpoint };
    return request("POST", `${this.#path}/history`, query);
  }

  async #outlines(wanted, branches) {
    const all = branches.ids;
    const parents = new Set(all.map((id) => branches.parentOf(id)));
    const found = new Map(this.#settled);
    const missing = [...new Set(wanted)]
      .filter((id) => !found.has(id))
      .sort()
      .reverse();
    for (const id of missing) {
      if (found.has(id)) continue;
      const at = all.indexOf(id);
      const limit = Math.min(PAGE, at - all.indexOf(missing.at(-1)) + 1);
      // The newest has no successor to read back from, and a run may have added to the history.
      const page = all[at + 1]
        ? await this.#history(limit, all[at + 1], OUTLINE)
        : [await this.#one(id)];
      for (const outline of page) {
        found.set(outline.checkpoint_id, outline);
        if (parents.has(outline.checkpoint_id)) this.#settled.set(outline.checkpoint_id, outline);
      }
    }
    return found;
  }

  #one(id) {
    const checkpoint = { ...this.#checkpoint, checkpoint_id: id };
    return request("POST", `${this.#path}/state/checkpoint`, { checkpoint, select: OUTLINE });
  }

  async #step(outline, parent) {
    const { checkpoint_id: id, created_at: time, next, tasks, metadata } = outline;
    const ran = metadata.source === "loop" ? (parent?.tasks ?? []) : [];
    const step = { id, time, next, tasks, source: metadata.source, ran };
    if (!ran.length) return step;
    // A step that was resumed began with its run: the wait for a person is no part of it.
    const isOneRun = parent.metadata.run_id === metadata.run_id;
    const start = isOneRun ? parent.created_at : await this.#startOf(metadata.run_id);
    return start ? { ...step, milliseconds: Date.parse(time) - Date.parse(start) } : step;
  }

  async #startOf(runId) {
    if (runId && !this.#starts.has(runId)) {
      const path = `${this.#path}/runs/${encodeURIComponent(runId)}`;
      const run = await request("GET", path).catch((error) => {
        if (error.isAway) throw error;
      });
      this.#starts.set(runId, run?.created_at);
    }
    return this.#starts.get(runId);
  }
}

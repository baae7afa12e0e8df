// The server's side of one thread. Only reading changes it, so reading again mends any fault.

import { Steps } from "../debugger/steps.js";
import { request, threadPath } from "../server.js";
import { Branches } from "./branches.js";
import { asStopped, messagesIn } from "./messages.js";
import { Run } from "./run.js";
import { withSubgraphs } from "./subgraphs.js";

const PAUSE_MILLISECONDS = 200;

export class Mirror {
  /** The thread's record, or null until it has been read. */
  thread = null;
  state = {};
  run = null;
  forks = [];
  /** Why the last reading failed. */
  fault = null;
  #kept;
  #onChange;
  #reading = null;

  constructor(kept, onChange) {
    this.#kept = kept;
    this.#onChange = onChange;
  }

  get isReading() {
    return this.#reading !== null;
  }

  /** The end of the branch that was chosen, unless that is the latest. */
  get chosenEnd() {
    return this.#kept.get("branch")?.end;
  }

  /** Words that were cut off at this checkpoint, and that the graph did not store. */
  get unstored() {
    return this.#kept.get(`unstored ${this.state.checkpoint_id}`) ?? [];
  }

  attach(threadId) {
    this.path = threadPath(threadId);
    this.branches = new Branches(this.path);
    this.steps = new Steps(this.path);
  }

  /** The choice holds until the thread next changes, which always makes the latest branch. */
  choose(end) {
    const isOlder = end && end !== this.branches.latest;
    this.#kept.set("branch", isOlder && { end, since: this.thread.state_updated_at });
  }

  /** Reads the thread, and follows its runs until none is left. Any earlier reading is given up. */
  async read() {
    this.stopReading();
    const { signal } = (this.#reading = new AbortController());
    try {
      if (this.fault || !this.run?.id) await this.load(signal);
      while (this.run) await this.#follow(signal);
      this.forks = await this.branches.forksOn(this.state.checkpoint_id, signal);
    } catch (error) {
      if (!signal.aborted) this.fault = error;
    }
    if (signal.aborted) return;
    this.#reading = null;
    this.#onChange();
  }

  stopReading() {
    this.#reading?.abort();
    this.#reading = null;
  }

  /** The record comes first: if the thread changes in between, its old time gives that away. */
  async load(signal) {
    const thread = await request("GET", this.path, null, signal);
    const isBusy = thread.status === "busy";
    const run = isBusy ? ((await Run.find(this.path, this.run, signal)) ?? new Run()) : null;
    const { end, since } = this.#kept.get("branch") ?? {};
    const stateAt = (place) => request("GET", `${this.path}/${place}`, null, signal);
    const [latest] = await Promise.all([!end && stateAt("state"), this.branches.load(signal)]);
    const isChosen = !isBusy && since === thread.state_updated_at && this.branches.has(end);
    if (!isChosen) this.choose(null);
    const outer = latest || (await stateAt(isChosen ? `branches/${end}` : "state"));
    const isPaused = !isBusy && (thread.status === "interrupted" || outer.interrupts.length > 0);
    const state = isPaused ? await withSubgraphs(outer, this.path, signal) : outer;
    if (this.run && !run) this.#keepUnstored(state);
    Object.assign(this, { thread, state, run, fault: null });
    this.#onChange();
  }

  #keepUnstored(state) {
    const stored = new Set(messagesIn(state.values).map(({ id }) => id));
    const isBrokenOff = state.next.length > 0 && state.interrupts.length === 0;
    const words = this.run.unfinished.filter(({ id }) => isBrokenOff && !stored.has(id));
    this.#kept.set(`unstored ${state.checkpoint_id}`, words.length && words.map(asStopped));
  }

  async #follow(signal) {
    const { run } = this;
    if (run.id) {
      await run.follow(this.path, signal, this.#onChange).catch((error) => {
        // A run that was rolled back is gone, though its thread is not.
        if (error.status !== 404) throw error;
      });
    }
    await this.load(signal);
    // A server that is shutting down ends each stream at once.
    if (this.run === run || this.run?.id === null) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    }
  }
}

// One thread as the page knows it: its stored state, and what its run has streamed since.

import { textOf } from "./messages.js";
import { events, request } from "./server.js";

const STREAM = {
  stream_mode: ["values", "updates", "messages-tuple", "tasks"],
  stream_subgraphs: true,
  stream_resumable: true,
  on_disconnect: "continue",
};
const FROM_THE_START = "-1";
const RETRY_MILLISECONDS = 1000;

const isActive = (run) => run.status === "pending" || run.status === "running";

export class Conversation {
  title = "";
  state = {};
  /** Messages that were streamed and are not in `state` yet, by id. */
  fresh = new Map();
  /** The names of the nodes at work, by task id. */
  tasks = new Map();
  isBusy = false;
  isOffline = false;
  /** Why the latest run failed. */
  failure = null;
  runId = null;
  /** Counts what was tried, so that a form whose answer got lost is drawn afresh. */
  attempts = 0;
  #lastEventId = FROM_THE_START;
  #isStopWanted = false;
  #leaving = new AbortController();

  constructor(threadId, graphId, onChange) {
    Object.assign(this, { threadId, graphId, onChange });
  }

  get messages() {
    const stored = this.state.values?.messages;
    const all = [...(Array.isArray(stored) ? stored : []), ...this.fresh.values()];
    return [...new Map(all.map((message, index) => [message.id ?? index, message])).values()];
  }

  get interrupts() {
    return this.isBusy ? [] : (this.state.tasks ?? []).flatMap((task) => task.interrupts ?? []);
  }

  get #path() {
    return `threads/${encodeURIComponent(this.threadId)}`;
  }

  /** Loads the thread, and rejoins its run if one is under way. */
  async open() {
    const { metadata } = await request("GET", this.#path);
    this.title = metadata.title ?? "";
    this.graphId = metadata.graph_id ?? this.graphId;
    await this.#whileBusy(() => this.#catchUp(), { isBusy: false });
  }

  /** Stops listening. The run goes on. */
  leave() {
    this.#leaving.abort();
  }

  async ask(question) {
    const message = { type: "human", content: question };
    await this.#whileBusy(async () => {
      this.fresh.set("question", message);
      if (!this.threadId) await this.#create(question);
      await this.#run({ input: { messages: [message] } });
    });
  }

  /** Answers the interrupts with a map from id to reply, or with none goes on after a stop. */
  resume(replies) {
    const body = replies ? { command: { resume: replies } } : { input: null };
    return this.#whileBusy(() =>
      this.#run(body).catch(async (error) => {
        // The question was answered elsewhere, so its card must give way to what waits now.
        if (error.status === 409) await this.#catchUp();
        throw error;
      }),
    );
  }

  rerun(checkpoint) {
    return this.#whileBusy(async () => {
      // A copy has no finished tasks, so its steps run again and the old branch stays as it was.
      const update = { values: null, as_node: "__copy__", checkpoint };
      const copy = await request("POST", `${this.#path}/state`, update);
      await this.#run({ input: null, checkpoint: copy.checkpoint });
    });
  }

  async stop() {
    // The run may have no id yet. Its first event then brings us back here.
    this.#isStopWanted = !this.runId;
    if (!this.runId) return;
    await request("POST", `${this.#path}/runs/${this.runId}/cancel`).catch((error) => {
      const hasEnded = error.status === 404 || error.status === 409;
      if (!hasEnded) throw error;
    });
  }

  history(limit) {
    return request("POST", `${this.#path}/history`, { limit });
  }

  async #create(question) {
    this.title = [...question.replace(/\s+/g, " ")].slice(0, 80).join("");
    const metadata = { title: this.title, graph_id: this.graphId };
    this.threadId = (await request("POST", "threads", { metadata })).thread_id;
    this.onChange();
  }

  async #whileBusy(work, { isBusy = true } = {}) {
    Object.assign(this, { isBusy, failure: null });
    const working = work();
    this.onChange();
    try {
      await working;
    } catch (error) {
      if (!this.#leaving.signal.aborted) throw error;
    } finally {
      this.attempts += 1;
      this.isBusy = this.isOffline = this.#isStopWanted = false;
      this.runId = null;
      this.fresh.clear();
      this.tasks.clear();
      this.onChange();
    }
  }

  async #run(body) {
    const options = { body: { ...STREAM, ...body, assistant_id: this.graphId } };
    await this.#listen("POST", `${this.#path}/runs/stream`, options).catch((error) => {
      // Once the server has taken the run, a lost connection loses nothing.
      if (!this.runId || error.status !== 0) throw error;
    });
    await this.#catchUp();
  }

  /** Follows the thread until it has no active run, through any loss of the connection. */
  async #catchUp() {
    while (!this.#leaving.signal.aborted) {
      try {
        if (!(await this.#followNextRun())) return;
      } catch (error) {
        if (!this.isBusy || ![0, 502, 503, 504].includes(error.status)) throw error;
        this.isOffline = true;
        this.onChange();
      }
      await new Promise((resolve) => setTimeout(resolve, this.isOffline ? RETRY_MILLISECONDS : 50));
    }
  }

  async #followNextRun() {
    // Runs first: a run that ends between the two reads is then joined, and not missed.
    const run = (await request("GET", `${this.#path}/runs`)).findLast(isActive);
    this.isOffline = false;
    if (!run || run.run_id !== this.runId) this.state = await request("GET", `${this.#path}/state`);
    if (!run) return false;
    if (run.run_id !== this.runId) this.#lastEventId = FROM_THE_START;
    Object.assign(this, { runId: run.run_id, isBusy: true, failure: null });
    this.onChange();
    const headers = { "last-event-id": this.#lastEventId };
    await this.#listen("GET", `${this.#path}/runs/${run.run_id}/stream`, { headers });
    return true;
  }

  async #listen(method, path, options) {
    const signal = this.#leaving.signal;
    for await (const { id, event, data } of events(method, path, options, signal)) {
      this.#lastEventId = id ?? this.#lastEventId;
      const [kind, ...subgraph] = event.split("|");
      this.#apply(kind, data, subgraph.join("|"));
      if (this.#isStopWanted) await this.stop();
      this.onChange();
    }
  }

  #apply(kind, data, subgraph) {
    if (kind === "metadata") {
      this.runId = data.run_id;
      this.tasks.clear();
    } else if (kind === "error") {
      this.failure = data.message ?? data.error;
    } else if (kind === "messages") {
      this.#addChunk(data[0], subgraph);
    } else if (kind === "updates") {
      const messages = Object.values(data ?? {})
        .flat()
        .flatMap((update) => update?.messages ?? []);
      for (const message of messages) if (message.id) this.fresh.set(message.id, message);
    } else if (kind === "values" && !subgraph && data?.messages) {
      this.state = { values: data };
      this.fresh.clear();
    } else if (kind === "tasks" && !subgraph) {
      if ("result" in data) this.tasks.delete(data.id);
      else this.tasks.set(data.id, data.name);
    }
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

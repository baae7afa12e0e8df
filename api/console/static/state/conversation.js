// One thread as the page knows it: a mirror of the server's side, and what a person does there.
// Every action ends by reading the thread again, however it went.

import { titleOf } from "../files/message.js";
import { Inputs } from "../debugger/inputs.js";
import { request } from "../server.js";
import { Draft } from "./draft.js";
import { Kept } from "./kept.js";
import { isQuestion, isStopped, messagesIn, newQuestion } from "./messages.js";
import { Mirror } from "./mirror.js";
import { Run, STREAM } from "./run.js";
import { innerReplies, interruptsIn } from "./subgraphs.js";

const TITLE_CHARS = 80;

/** A question cannot be asked anew, as the thread has no checkpoint from before it. */
export class NoWayBack extends Error {}

export class Conversation {
  /** Why the last action failed. */
  problem = null;
  /** Counts the actions, so that a form whose answer got lost is drawn afresh. */
  attempts = 0;
  /** Counts the times that the input's fields were emptied or filled for the person. */
  refills = 0;
  /** Where the person had scrolled to, or null for the end. */
  scrollTop = null;
  #graphs;
  #isShown = false;
  #isActing = false;

  /** A thread that is not made yet has no id. */
  constructor(threadId, graphs, onChange) {
    this.threadId = threadId;
    this.#graphs = graphs;
    this.onChange = () => onChange(this);
    this.kept = new Kept(threadId);
    this.draft = new Draft(this.kept, this.onChange);
    this.mirror = new Mirror(this.kept, () => this.#noteReading());
    if (threadId) this.mirror.attach(threadId);
  }

  get isLoaded() {
    return !this.threadId || this.mirror.thread !== null;
  }

  get isBusy() {
    return this.mirror.run !== null;
  }

  get hasOwnGraph() {
    return Boolean(this.mirror.thread?.metadata.graph_id);
  }

  /** Unknown until the thread is loaded: a run on another graph would make it that graph's. */
  get graphId() {
    if (!this.isLoaded) return null;
    if (this.hasOwnGraph) return this.mirror.thread.metadata.graph_id;
    const chosen = this.kept.get("graph");
    return this.#graphs.ids.includes(chosen) ? chosen : this.#graphs.defaultId;
  }

  /** Null until the graph's schemas are known. */
  get inputs() {
    const { graphId, kept } = this;
    const { schemas } = this.#graphs;
    return schemas.has(graphId) ? new Inputs(kept, graphId, schemas.get(graphId)) : null;
  }

  get messages() {
    const { run, state, unstored } = this.mirror;
    const stored = messagesIn(run?.values ?? state.values);
    const fresh = run ? [...run.fresh.values()] : [...innerReplies(state), ...unstored];
    // A run that goes on writes the stopped reply afresh.
    while (run && fresh[0]?.type !== "human" && isStopped(stored.at(-1))) stored.pop();
    const all = [...stored, ...fresh];
    return [...new Map(all.map((message, index) => [message.id ?? index, message])).values()];
  }

  get interrupts() {
    return this.isBusy ? [] : interruptsIn(this.mirror.state, this.inputs?.isChat);
  }

  /** Why the latest run failed, as the server stored it. */
  get failure() {
    return this.isBusy || this.mirror.chosenEnd ? null : this.mirror.thread?.error;
  }

  show() {
    this.#isShown = true;
    this.refresh();
  }

  /** Stops listening. A run goes on. */
  hide() {
    this.#isShown = false;
    this.mirror.stopReading();
  }

  refresh() {
    if (this.threadId && this.#isShown && !this.#isActing) this.mirror.read();
  }

  /** Keeps something that a person typed or chose, and draws it. */
  keep(name, value) {
    this.kept.set(name, value);
    this.onChange();
  }

  /** Sends the draft. */
  async ask() {
    if (this.isBusy || !this.draft.isReady) return;
    const question = this.draft.send();
    // The question may be about the words that the person stopped, so the graph must get those.
    const messages = [...(this.failure ? [] : this.mirror.unstored), question];
    const prepare = (run) => {
      for (const message of messages) run.fresh.set(message.id, message);
      return { input: { messages } };
    };
    if (await this.start(prepare, titleOf(question))) this.draft.markTaken();
    else this.draft.takeBack();
    this.onChange();
  }

  /** Asks a turn's question anew, on a new branch. */
  askAgain(turn, content = turn.question.content) {
    const { messages, mirror } = this;
    const asked = messages.filter(isQuestion)[turn.number];
    const earlier = messages.slice(0, messages.indexOf(asked));
    const question = newQuestion(content);
    return this.start(async (run) => {
      const base = await mirror.branches.before(mirror.state.checkpoint_id, turn);
      if (!base) throw new NoWayBack();
      run.values = { messages: [...earlier, question] };
      mirror.forks = mirror.forks.filter((fork) => fork.turn < turn.number);
      // Earlier messages may have come in one input with the question.
      const input = { ...base.given, messages: [...earlier.slice(base.messages.length), question] };
      return { input, checkpoint_id: base.id };
    });
  }

  /** Answers the interrupts with a map from id to reply, or with none goes on after a stop. */
  resume(replies) {
    return this.start(() => (replies ? { command: { resume: replies } } : { input: null }));
  }

  /** Runs the graph on what its form holds. */
  runForm() {
    const { input } = this.inputs;
    return this.start((run) => {
      run.sheet = input;
      return { input: input.read() ?? {} };
    });
  }

  refill(value) {
    this.inputs.input.fill(value);
    this.refills += 1;
    this.onChange();
  }

  /** Makes a branch with other values, and shows it. Throws if the server will not have them. */
  async fork(checkpointId, values, node, runsOn) {
    const { mirror } = this;
    const edit = { checkpoint_id: checkpointId, values, as_node: node || null, replace: true };
    await request("POST", `${mirror.path}/state`, edit);
    this.problem = null;
    mirror.stopReading();
    await mirror.load();
    if (runsOn && mirror.state.next.length) this.resume();
    else this.refresh();
  }

  rerun(checkpointId) {
    return this.start(async (run) => {
      run.base = checkpointId;
      // A copy has no finished tasks, so its steps run again and the old branch stays as it was.
      const update = { values: null, as_node: "__copy__", checkpoint_id: checkpointId };
      const copy = await request("POST", `${this.mirror.path}/state`, update);
      this.mirror.forks = [];
      return { input: null, checkpoint_id: copy.checkpoint_id };
    });
  }

  switchTo(end) {
    if (this.isBusy) return;
    this.problem = null;
    this.mirror.choose(end);
    this.refresh();
  }

  /**
   * Starts a run on the branch that is shown. `prepare(run)` gives the request's own fields, and
   * `title` names a thread that has to be made. Returns whether the server took the run.
   */
  async start(prepare, title = "") {
    if (this.isBusy) return false;
    const run = Object.assign(new Run(), { base: this.mirror.state.checkpoint_id ?? null });
    this.mirror.stopReading();
    this.mirror.run = run;
    this.#isActing = true;
    this.problem = this.scrollTop = null;
    try {
      run.id = await this.#place(run, prepare, title);
      for (const name of ["cards", "edit"]) this.kept.set(name, null);
      run.sheet?.clear();
      if (run.sheet) this.refills += 1;
      if (run.isStopping) this.stop();
    } catch (error) {
      this.problem = error;
      this.mirror.run = null;
    }
    this.#isActing = false;
    this.attempts += 1;
    this.refresh();
    this.onChange();
    return run.id !== null;
  }

  async stop() {
    const { run, path } = this.mirror;
    if (!run) return;
    run.isStopping = true;
    this.onChange();
    if (!run.id) return;
    await request("POST", `${path}/runs/${run.id}/cancel`).catch((error) => {
      const hasEnded = error.status === 404 || error.status === 409;
      if (hasEnded) return;
      run.isStopping = false;
      this.problem = error;
      this.onChange();
    });
  }

  async #place(run, prepare, title) {
    const { mirror } = this;
    this.onChange();
    const fields = await prepare(run);
    if (!this.#graphs.ids.length) await this.#graphs.load();
    if (!this.isLoaded) await mirror.load().finally(() => (mirror.run = run));
    await this.#graphs.loadSchemas(this.graphId);
    const { inputs } = this;
    // A turn that only goes on stays with the user who began it.
    const known = fields.input ? this.#graphs.contextFor(this.graphId) : {};
    const context = { ...known, ...inputs.readContext() };
    if (fields.input && !run.sheet) {
      fields.input = inputs.around(fields.input);
      run.sheet = inputs.others;
    }
    run.input = fields.input;
    if (!this.threadId) await this.#create(title);
    const { run_id: id } = await request("POST", `${mirror.path}/runs`, {
      ...STREAM,
      assistant_id: this.graphId,
      context,
      // A run that this page has not seen would change what the message is an answer to.
      multitask_strategy: "reject",
      checkpoint_id: mirror.chosenEnd,
      ...fields,
    });
    mirror.choose(null);
    return id;
  }

  async #create(words) {
    const title = [...words.slice(0, 4 * TITLE_CHARS).replace(/\s+/g, " ")].slice(0, TITLE_CHARS);
    const metadata = { title: title.join(""), graph_id: this.graphId };
    this.mirror.thread = await request("POST", "threads", { metadata });
    this.threadId = this.mirror.thread.thread_id;
    this.mirror.attach(this.threadId);
    this.kept.moveTo(this.threadId);
    this.onChange();
  }

  #noteReading() {
    if (this.kept.get("doubted") && this.draft.settle(this.messages)) this.problem = null;
    this.onChange();
  }
}

// All that the page knows. It asks the server again and again, and mends what has gone stale.

import { request, threadPath } from "../server.js";
import { Conversation } from "./conversation.js";
import { Graphs } from "./graphs.js";
import { Kept } from "./kept.js";
import { ThreadList } from "./thread-list.js";

const CHECK_MILLISECONDS = { eager: 1000, idle: 5000 };

export class Session {
  model = null;
  graphs = new Graphs();
  list = new ThreadList();
  /** The one on show. */
  conversation = null;
  /** Why the last check failed. */
  fault = null;
  /** Why the last thing that was done to the list failed. */
  problem = null;
  /** Counts the times that the server was found, at first or after a fault. */
  contacts = 0;
  #conversations = new Map();
  #onChange;
  #timer = null;
  #checking = Promise.resolve();
  #seen = "";

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** With no id, opens the thread that the next message will make. */
  open(threadId) {
    this.conversation?.hide();
    if (!this.#conversations.has(threadId)) {
      const made = new Conversation(threadId, this.graphs, (changed) => this.#note(changed));
      this.#conversations.set(threadId, made);
    }
    this.conversation = this.#conversations.get(threadId);
    this.conversation.show();
    this.#onChange();
  }

  /** Compares the page with the server, now and from then on. */
  check() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => (this.#checking = this.#checking.then(() => this.#check())));
  }

  /** Does something to the list, so that its result or its failure gets drawn. */
  async act(work) {
    this.problem = null;
    await work().catch((error) => (this.problem = error));
    this.#onChange();
  }

  async rename(threadId, title) {
    await request("PATCH", threadPath(threadId), { metadata: { title } });
    this.list.note(threadId, title);
    this.check();
  }

  async remove(threadId) {
    await request("DELETE", threadPath(threadId));
    (this.#conversations.get(threadId)?.kept ?? new Kept(threadId)).clear();
    this.#conversations.delete(threadId);
    this.list.note(threadId, null);
    if (threadId === this.conversation.threadId) this.open(null);
  }

  async #check() {
    try {
      await this.#compare();
      this.fault = null;
    } catch (error) {
      this.fault = error;
    }
    this.#onChange();
    clearTimeout(this.#timer);
    if (this.fault?.status === 401 || document.hidden) return;
    const isBusy = this.list.threads.some((thread) => thread.status === "busy");
    const isAway = this.fault?.isAway || this.conversation.mirror.fault?.isAway;
    const pace = isAway || isBusy ? "eager" : "idle";
    this.#timer = setTimeout(() => this.check(), CHECK_MILLISECONDS[pace]);
  }

  async #compare() {
    if (!this.contacts || this.fault?.isAway) await this.#meet();
    const { conversation, list } = this;
    const wasListed = Boolean(list.find(conversation.threadId));
    await list.refresh();
    const { thread, fault, isReading } = conversation.mirror;
    const listed = list.find(conversation.threadId);
    const hasChanged = listed ? listed.updated_at !== thread?.updated_at : wasListed;
    if (!isReading && (fault || hasChanged)) conversation.refresh();
  }

  async #meet() {
    const [info] = await Promise.all([request("GET", "info"), this.graphs.load()]);
    this.model = info.model;
    this.contacts += 1;
    for (const place of [this, ...this.#conversations.values()]) {
      if (place.problem?.isAway) place.problem = null;
    }
  }

  #note(conversation) {
    const { threadId, mirror, problem } = conversation;
    if (threadId && this.#conversations.get(null) === conversation) {
      this.#conversations.delete(null);
      this.#conversations.set(threadId, conversation);
    }
    const seen = [threadId, mirror.run?.id, mirror.fault?.status, problem?.status].join();
    if (seen !== this.#seen) this.check();
    this.#seen = seen;
    this.#onChange();
  }
}

// A thread's next message. It is given up only once the server is known to have it.

import { Attachments } from "../files/attachments.js";
import { messageOf, partsOf } from "../files/message.js";
import { newQuestion } from "./messages.js";

export class Draft {
  #kept;

  constructor(kept, onChange) {
    this.#kept = kept;
    this.attachments = new Attachments(kept, onChange);
    // The page may have been reloaded while a message was on its way.
    this.takeBack();
  }

  get text() {
    return this.#kept.get("draft") ?? "";
  }

  set text(text) {
    this.#kept.set("draft", text);
  }

  /** Whether there is something to send, and the server has all of its files. */
  get isReady() {
    const { all } = this.attachments;
    return all.every(({ path }) => path) && Boolean(all.length || this.text.trim());
  }

  /** Empties the draft into a message. */
  send() {
    const { paths } = this.attachments;
    const message = newQuestion(messageOf({ words: this.text.trim(), paths }));
    this.#kept.set("sending", message);
    this.text = "";
    this.attachments.drop(paths);
    return message;
  }

  markTaken() {
    this.#kept.set("sending", null);
  }

  takeBack() {
    const message = this.#kept.get("sending");
    if (!message) return;
    const { words, paths } = partsOf(message);
    this.text = [words, this.text].filter(Boolean).join("\n\n");
    this.attachments.restore(paths);
    this.#kept.set("doubted", message);
    this.markTaken();
  }

  /** Drops a message that seemed lost, if it turns up. Returns whether it did. */
  settle(messages) {
    const doubted = this.#kept.get("doubted");
    if (!doubted || !messages.some(({ id }) => id === doubted.id)) return false;
    const { words, paths } = partsOf(doubted);
    if (this.text.startsWith(words)) this.text = this.text.slice(words.length).trimStart();
    this.attachments.drop(paths);
    this.#kept.set("doubted", null);
    return true;
  }
}

// A thread's next message. It is given up only once the server is known to have it.

import { newQuestion, textOf } from "./messages.js";

export class Draft {
  #kept;

  constructor(kept) {
    this.#kept = kept;
    // The page may have been reloaded while a message was on its way.
    this.takeBack();
  }

  get text() {
    return this.#kept.get("draft") ?? "";
  }

  set text(text) {
    this.#kept.set("draft", text);
  }

  /** Empties the draft into a message. */
  send() {
    const message = newQuestion(this.text.trim());
    this.#kept.set("sending", message);
    this.text = "";
    return message;
  }

  markTaken() {
    this.#kept.set("sending", null);
  }

  takeBack() {
    const message = this.#kept.get("sending");
    if (!message) return;
    this.text = [textOf(message), this.text].filter(Boolean).join("\n\n");
    this.#kept.set("doubted", message);
    this.markTaken();
  }

  /** Drops a message that seemed lost, if it turns up. Returns whether it did. */
  settle(messages) {
    const doubted = this.#kept.get("doubted");
    if (!doubted || !messages.some(({ id }) => id === doubted.id)) return false;
    const sent = textOf(doubted);
    if (this.text.startsWith(sent)) this.text = this.text.slice(sent.length).trimStart();
    this.#kept.set("doubted", null);
    return true;
  }
}

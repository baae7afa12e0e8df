// What a person has typed or chosen in one thread, and the server does not have.
// It lasts as long as the API key does: through a reload, until the tab closes.

const PREFIX = "stepwell.thread.";

export class Kept {
  #item;
  #values;

  /** A thread that is not made yet has no id. */
  constructor(threadId) {
    this.#item = PREFIX + (threadId ?? "");
    this.#values = JSON.parse(sessionStorage.getItem(this.#item) ?? "{}");
  }

  get(name) {
    return this.#values[name];
  }

  /** An empty value takes the name out. */
  set(name, value) {
    if (value) this.#values[name] = value;
    else delete this.#values[name];
    this.#store();
  }

  moveTo(threadId) {
    sessionStorage.removeItem(this.#item);
    this.#item = PREFIX + threadId;
    this.#store();
  }

  clear() {
    this.#values = {};
    this.#store();
  }

  #store() {
    sessionStorage.removeItem(this.#item);
    if (!Object.keys(this.#values).length) return;
    try {
      sessionStorage.setItem(this.#item, JSON.stringify(this.#values));
    } catch {
      // The storage is full. The values still last until a reload.
    }
  }
}

export function forgetAllKept() {
  for (const item of Object.keys(sessionStorage)) {
    if (item.startsWith(PREFIX)) sessionStorage.removeItem(item);
  }
}

// A value that a person is filling in, in fields or as JSON. It is kept until it is sent.

import { say } from "../strings.js";
import { draftOf, fits, valueOf } from "./drafts.js";
import { BadValue } from "./typed.js";

export class Sheet {
  #memo;
  #name;

  /** `memo` has `get(name)` and `set(name, value)`. */
  constructor(memo, name, shape) {
    this.#memo = memo;
    this.#name = name;
    this.shape = shape;
  }

  get #kept() {
    return this.#memo.get(this.#name) ?? {};
  }

  get hasFields() {
    return this.shape.kind !== "json";
  }

  get isJson() {
    return !this.hasFields || Boolean(this.#kept.isJson);
  }

  get isTouched() {
    return Boolean(this.draft);
  }

  get draft() {
    return this.#kept.draft;
  }

  set draft(draft) {
    this.#memo.set(this.#name, { isJson: this.isJson, draft });
  }

  /** The shape that the draft is in. */
  get shown() {
    return this.isJson ? { kind: "json" } : this.shape;
  }

  /** Gives undefined if nothing is filled in, and throws `BadValue`. */
  read() {
    return valueOf(this.shown, this.draft);
  }

  fill(value, isJson = !fits(this.shape, value)) {
    const draft = draftOf(isJson ? { kind: "json" } : this.shape, value);
    this.#memo.set(this.#name, { isJson, draft });
  }

  /** Throws `BadValue` where the other view could not show all of it. */
  turn(isJson) {
    const value = this.read();
    const isLost = !isJson && value !== undefined && !fits(this.shape, value);
    if (isLost) throw new BadValue("", say("staysJson"));
    this.fill(value, isJson);
  }

  clear() {
    this.#memo.set(this.#name, { isJson: this.isJson });
  }
}

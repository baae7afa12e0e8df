// The files of a draft, each `{id, name}` and, once the server has it, `path`.

import { request } from "../server.js";
import { nameOf, sizeWords, tidyName } from "./names.js";
import { upload } from "./transfer.js";

/** Why a file was not even sent. `words` names the sentence that says so. */
export class Unfit extends Error {
  constructor(words, values) {
    super(words);
    Object.assign(this, { words, values });
  }
}

export class Attachments {
  #kept;
  #onChange;
  /** By id, what cannot outlast a reload: `{file, stop, share, problem}`. */
  #uploads = new Map();
  /** One at a time, which leaves the browser's other connections to the rest of the page. */
  #queue = Promise.resolve();
  #waiting = null;

  constructor(kept, onChange) {
    this.#kept = kept;
    this.#onChange = onChange;
  }

  /** One with no path has the `share` that is sent so far, or a `problem`. */
  get all() {
    const cutOff = { problem: new Unfit("uploadCutOff") };
    return this.#listed.map((each) =>
      each.path ? each : { ...each, ...(this.#uploads.get(each.id) ?? cutOff) },
    );
  }

  get paths() {
    return this.#listed.map(({ path }) => path).filter(Boolean);
  }

  /** Whether a message is held back by a file that is on its way, or that failed. */
  get isWaiting() {
    return this.#waiting !== null;
  }

  add(file, name) {
    const entry = { id: Math.random(), name: tidyName(name), size: file.size };
    const isRetry = (old) => old.problem && old.name === entry.name;
    for (const old of this.all.filter(isRetry)) this.remove(old.id);
    this.#listed = [...this.#listed, entry];
    this.#start(entry, file);
  }

  retry(id) {
    const entry = this.all.find((each) => each.id === id);
    if (entry?.problem) this.#start(entry, entry.file);
  }

  /** The file stays in the workspace, where another message may have named it. */
  remove(id) {
    this.#uploads.get(id)?.stop.abort();
    this.#uploads.delete(id);
    this.#listed = this.#listed.filter((each) => each.id !== id);
    this.#waiting = null;
    this.#onChange();
  }

  drop(paths) {
    this.#listed = this.#listed.filter(({ path }) => !paths.includes(path));
  }

  restore(paths) {
    this.drop(paths);
    const entries = paths.map((path) => ({ id: Math.random(), name: nameOf(path), path }));
    this.#listed = [...entries, ...this.#listed];
  }

  /** Calls `act` once the server has every file, which may be at once. */
  whenUploaded(act) {
    this.#waiting = act;
    this.#note();
  }

  stopWaiting() {
    if (!this.isWaiting) return;
    this.#waiting = null;
    this.#onChange();
  }

  get #listed() {
    return this.#kept.get("attachments") ?? [];
  }

  set #listed(entries) {
    this.#kept.set("attachments", entries.length > 0 && entries);
  }

  #start({ id, name }, file) {
    const state = { file, stop: new AbortController(), share: 0, problem: null };
    const onProgress = (share) => {
      state.share = share;
      this.#onChange();
    };
    this.#uploads.set(id, state);
    this.#queue = this.#queue
      .then(() => checkFit(file))
      .then(() => upload(name, file, onProgress, state.stop.signal))
      .then((path) => this.#finish(id, path))
      .catch((problem) => (state.problem = problem))
      .then(() => this.#note());
    this.#onChange();
  }

  #finish(id, path) {
    if (!this.#uploads.delete(id)) return;
    // The same file twice is attached once.
    this.drop([path]);
    this.#listed = this.#listed.map((each) =>
      each.id === id ? { ...each, name: nameOf(path), path } : each,
    );
  }

  #note() {
    const act = this.#listed.every(({ path }) => path) && this.#waiting;
    if (act) {
      this.#waiting = null;
      act();
    }
    this.#onChange();
  }
}

/** A browser would send all of a file before it read the refusal, and calls a folder a lost line. */
async function checkFit(file) {
  const reader = file.stream().getReader();
  await reader.read().catch(() => Promise.reject(new Unfit("unreadableFile")));
  reader.cancel();
  const { max_upload_bytes: limit } = await request("GET", "info");
  if (file.size > limit) {
    throw new Unfit("tooLarge", { size: sizeWords(file.size), limit: sizeWords(limit) });
  }
}

// The Agent Server API. Addresses are relative to this file, so any mount prefix works.

import { parseJson } from "./json.js";

export const ROOT = new URL("../", import.meta.url);
const KEY_ITEM = "stepwell.key";
const REPLY_MILLISECONDS = 60_000;
// A stream that is alive sends a comment every five seconds.
const SILENCE_MILLISECONDS = 20_000;

/** A request that failed. Status 0 means that the server could not be reached. */
export class ServerError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the server, or a proxy before it, says that it is away. */
  get isAway() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export const threadPath = (threadId) => `threads/${encodeURIComponent(threadId)}`;

const storedKey = () => sessionStorage.getItem(KEY_ITEM) ?? "";
// A page speaks for one key all its life.
const key = storedKey();

export const hasKey = () => Boolean(key);
export const hasKeyChanged = () => storedKey() !== key;
export const setKey = (next) => sessionStorage.setItem(KEY_ITEM, next);

// The project's own `auth` may read either header, and a key works as both.
export const credentials = key ? { authorization: `Bearer ${key}`, "x-api-key": key } : {};

export async function send(method, path, { body, headers, signal }) {
  const response = await fetch(new URL(path, ROOT), {
    method,
    signal,
    headers: { "content-type": "application/json", ...credentials, ...headers },
    body: body && JSON.stringify(body),
  }).catch(lost);
  if (response.ok) return response;
  throw refusal(response.status, await response.json().catch(() => null));
}

export function refusal(status, body) {
  const reason = body?.detail ?? body?.message ?? body?.error?.message ?? `HTTP ${status}`;
  return new ServerError(status, typeof reason === "string" ? reason : JSON.stringify(reason));
}

export function lost(error) {
  throw new ServerError(0, error.message);
}

export async function request(method, path, body, signal) {
  const signals = [AbortSignal.timeout(REPLY_MILLISECONDS), signal].filter(Boolean);
  const response = await send(method, path, { body, signal: AbortSignal.any(signals) });
  const text = await response.text().catch(lost);
  signal?.throwIfAborted();
  return text ? parseJson(text) : null;
}

/** Yields a stream's events as `{id, event, data}`. */
export async function* events(path, headers, signal) {
  let fields = {};
  for await (const line of lines(path, headers, signal)) {
    signal.throwIfAborted();
    const [, name, text] = line.match(/^(id|event|data): ?([^\r]*)/) ?? [];
    if (name) fields[name] = (fields[name] ?? "") + text;
    if (line.trim()) continue;
    if (fields.event) yield { ...fields, data: parseJson(fields.data || "null") };
    fields = {};
  }
}

async function* lines(path, headers, signal) {
  const silence = new AbortController();
  const inTime = (promise) => {
    const timer = setTimeout(() => silence.abort(), SILENCE_MILLISECONDS);
    return promise.finally(() => clearTimeout(timer));
  };
  const options = { headers, signal: AbortSignal.any([signal, silence.signal]) };
  const response = await inTime(send("GET", path, options));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await inTime(reader.read().catch(lost));
    if (done) return;
    const some = value.split("\n");
    some[0] = unfinished + some[0];
    unfinished = some.pop();
    yield* some;
  }
}

// The Agent Server API. Addresses are relative to this file, so any mount prefix works.

const ROOT = new URL("../", import.meta.url);
const KEY_ITEM = "stepwell.key";

/** A request that failed. Status 0 means that the server could not be reached. */
export class ServerError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const storedKey = () => sessionStorage.getItem(KEY_ITEM) ?? "";
// A page speaks for one key all its life.
const key = storedKey();

export const hasKey = () => Boolean(key);
export const hasKeyChanged = () => storedKey() !== key;
export const setKey = (next) => sessionStorage.setItem(KEY_ITEM, next);

// The project's own `auth` may read either header, and a key works as both.
const credentials = key ? { authorization: `Bearer ${key}`, "x-api-key": key } : {};

async function send(method, path, { body, headers }) {
  const response = await fetch(new URL(path, ROOT), {
    method,
    headers: { "content-type": "application/json", ...credentials, ...headers },
    body: body && JSON.stringify(body),
  }).catch((error) => {
    throw new ServerError(0, error.message);
  });
  if (response.ok) return response;
  const { detail, message, error } = await response.json().catch(() => ({}));
  const reason = detail ?? message ?? error?.message ?? `HTTP ${response.status}`;
  throw new ServerError(
    response.status,
    typeof reason === "string" ? reason : JSON.stringify(reason),
  );
}

export async function request(method, path, body) {
  const text = await (await send(method, path, { body })).text();
  return text ? JSON.parse(text) : null;
}

/** Yields a stream's events as `{id, event, data}`. The signal ends the reading, never the request. */
export async function* events(method, path, options, signal) {
  const response = await send(method, path, options);
  const reader = response.body.pipeThrough(new TextDecoderStream(), { signal }).getReader();
  let fields = {};
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch((error) => {
      throw new ServerError(0, error.message);
    });
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      const [, name, text] = line.match(/^(id|event|data): ?([^\r]*)/) ?? [];
      if (name) fields[name] = (fields[name] ?? "") + text;
      if (line.trim()) continue;
      if (fields.event) yield { ...fields, data: JSON.parse(fields.data || "null") };
      fields = {};
    }
  }
}

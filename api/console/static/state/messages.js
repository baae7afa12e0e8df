// Reads LangChain messages, as the API sends them.

import { parseJson } from "../json.js";

/** The visible text of a message, whose content is a string or a list of blocks. */
export function textOf({ content }) {
  if (!Array.isArray(content)) return String(content ?? "");
  return content.map((block) => (typeof block === "string" ? block : (block.text ?? ""))).join("");
}

/** A string as it is, and any other value as JSON. */
export const spell = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export function messagesIn(values) {
  const listed = Array.isArray(values?.messages) ? values.messages : [];
  return listed.filter((message) => message && typeof message === "object").map(asMessage);
}

const TYPES = new Map([
  ["user", "human"],
  ["assistant", "ai"],
]);
const converted = new WeakMap();

/** A graph may keep its messages as they came: as `{role, content}`, or as pairs of the two. */
function asMessage(kept) {
  if (kept.type && !kept.role) return kept;
  if (!converted.has(kept)) {
    const plain = Array.isArray(kept) ? { role: kept[0], content: kept[1] } : kept;
    const calls = Array.isArray(plain.tool_calls) ? plain.tool_calls.map(asCall) : [];
    converted.set(kept, { ...plain, type: TYPES.get(plain.role) ?? plain.role, tool_calls: calls });
  }
  return converted.get(kept);
}

/** OpenAI's form has the arguments as JSON in a string. */
function asCall(call) {
  if (!call.function) return call;
  const { name, arguments: text } = call.function;
  try {
    return { id: call.id, name, args: { ...parseJson(text) } };
  } catch {
    return { id: call.id, name, args: { arguments: text } };
  }
}

export const isQuestion = (message) => message.type === "human";
export const isStopped = (message) => Boolean(message?.response_metadata?.stopped);

export function asStopped({ id, type, content }) {
  return { id, type, content, response_metadata: { stopped: true } };
}

/** Splits before each question. Whatever precedes the first is a turn without one, number -1. */
export function turnsOf(messages) {
  const turns = [{ number: -1, question: null, replies: [] }];
  for (const message of messages) {
    if (!isQuestion(message)) turns.at(-1).replies.push(message);
    else turns.push({ number: turns.length - 1, question: message, replies: [] });
  }
  return turns[0].replies.length ? turns : turns.slice(1);
}

/** A new message from the user. Its id tells later whether it reached the server. */
export function newQuestion(content) {
  // `randomUUID` is missing on a page that another machine serves over plain HTTP.
  const parts = [...crypto.getRandomValues(new Uint32Array(4))];
  return { type: "human", content, id: parts.map((part) => part.toString(16)).join("-") };
}

/** A question's content with other text, and the same pictures. */
export function reworded({ content }, text) {
  if (!Array.isArray(content)) return text;
  return [
    { type: "text", text },
    ...content.filter((block) => block.type && block.type !== "text"),
  ];
}

const stamps = new WeakMap();

/** A number that differs if the message does, and is worked out once for each message. */
export function stampOf(message) {
  if (!stamps.has(message)) {
    const json = JSON.stringify(message);
    let hash = 0;
    for (let at = 0; at < json.length; at++) hash = Math.imul(hash ^ json.charCodeAt(at), 16777619);
    stamps.set(message, hash);
  }
  return stamps.get(message);
}

/** Pairs each call with its result. Some models reuse call ids, so order decides. */
export function pairCalls(messages) {
  const latest = new Map();
  const results = new Map();
  for (const message of messages) {
    for (const call of message.tool_calls ?? []) latest.set(call.id, call);
    if (message.type === "tool") results.set(latest.get(message.tool_call_id), message);
  }
  return results;
}

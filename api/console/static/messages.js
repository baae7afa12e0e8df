// Reads LangChain messages, as the API sends them.

/** The visible text of a message, whose content is a string or a list of blocks. */
export function textOf({ content }) {
  if (!Array.isArray(content)) return String(content ?? "");
  return content.map((block) => (typeof block === "string" ? block : (block.text ?? ""))).join("");
}

/** A string as it is, and any other value as JSON. */
export const spell = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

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

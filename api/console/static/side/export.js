// A thread as a file: Markdown to read, or JSON with its whole state.

import { partsOf } from "../files/message.js";
import { saveAs } from "../files/transfer.js";
import { request, threadPath } from "../server.js";
import { isQuestion, isStopped, messagesIn, textOf } from "../state/messages.js";
import { say } from "../strings.js";

/** Of the thread on show, the branch on show is saved. */
export async function exportThread(shown, threadId, title, form) {
  const path = threadPath(threadId);
  const end = threadId === shown.threadId && shown.mirror.chosenEnd;
  const [{ created_at, updated_at, metadata }, { values }] = await Promise.all([
    request("GET", path),
    request("GET", end ? `${path}/branches/${end}` : `${path}/state`),
  ]);
  const record = { thread_id: threadId, title, created_at, updated_at, metadata, values };
  const text = form === "json" ? JSON.stringify(record, null, 2) : asMarkdown(title, values);
  const name = title.replace(/[\\/:*?"<>|.\s]+/g, " ").trim() || "thread";
  saveAs(`${name}.${form}`, text, "\n");
}

function asMarkdown(title, values) {
  const messages = messagesIn(values);
  const blocks = messages.length ? messages.flatMap(blocksOf) : [fenced(values)];
  return [`# ${escaped(title)}`, ...blocks].filter(Boolean).join("\n\n");
}

function blocksOf(message) {
  if (isQuestion(message)) {
    const { words, paths, input } = partsOf(message);
    const files = paths.map((path) => `- ${escaped(path)}`).join("\n");
    const piped = input && input.replace(/^/gm, "    ");
    return [`## ${say("you")}`, piped, words, files, `## ${say("assistant")}`];
  }
  if (message.type !== "ai") return [];
  const { sources } = message.response_metadata ?? {};
  return [
    textOf(message),
    ...(message.tool_calls ?? []).map(({ name, args }) => fenced({ [name]: args })),
    isStopped(message) && `*${say("stoppedHere")}*`,
    Array.isArray(sources) && sources.map(sourceLine).join("\n"),
  ];
}

function sourceLine({ title, url, number }, index) {
  const name = escaped(title || url);
  const address = String(url).replace(/[<>\\\s]/g, encodeURIComponent);
  return `- \\[${number ?? index + 1}\\] ${/^https?:/i.test(url) ? `[${name}](<${address}>)` : name}`;
}

/** No line of JSON starts with a backtick, so nothing in it can close the fence. */
const fenced = (value) => ["```json", JSON.stringify(value, null, 2), "```"].join("\n");

/** A page's title is a stranger's text, and must not become an image, a link or a tag. */
const escaped = (text) => String(text).replace(/\s+/g, " ").replace(/[\\`*_[\]<>&]/g, "\\$&");

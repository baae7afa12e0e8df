// Drives the built-in agent with the JavaScript SDK. Usage: node client.js URL KEY
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, apiKey] = process.argv.slice(2);
const client = new Client({ apiUrl, apiKey });
const say = (content) => ({ messages: [{ role: "user", content }] });
const text = (events) =>
  events
    .filter(({ event, data }) => event === "messages" && data[0].type === "AIMessageChunk")
    .map(({ data }) => data[0].content)
    .join("");

async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

async function streamsAndRejoins() {
  const { thread_id } = await client.threads.create();
  const options = { input: say("Count"), streamMode: ["messages-tuple", "values"] };
  const leave = new AbortController();
  const before = [];
  for await (const event of client.runs.stream(thread_id, "agent", { ...options, signal: leave.signal })) {
    before.push(event);
    if (text(before)) break;
  }
  leave.abort();

  const runId = before[0].data.run_id;
  const after = await collect(client.runs.joinStream(thread_id, runId, { lastEventId: before.at(-1).id }));
  const replay = await collect(client.runs.joinStream(thread_id, runId, { lastEventId: "-1" }));
  assert.ok(text(after), "the client left in the middle of the answer");
  assert.deepEqual([...before, ...after], replay);
  assert.equal(text(replay), "one two three four five six seven eight nine ten");
  assert.equal(replay.at(-1).data.answer, text(replay));
}

async function resumesAnInterrupt() {
  const { thread_id } = await client.threads.create();
  const streamMode = ["updates", "values"];
  const asked = await collect(client.runs.stream(thread_id, "agent", { input: say("Overwrite"), streamMode }));
  const [{ value }] = asked.findLast(({ event }) => event === "updates").data.__interrupt__;
  assert.equal(value.action_requests[0].name, "write_file");
  assert.equal((await client.threads.get(thread_id)).status, "interrupted");

  const resume = { decisions: [{ id: value.action_requests[0].id, type: "approve" }] };
  const done = await collect(client.runs.stream(thread_id, "agent", { command: { resume }, streamMode }));
  assert.equal(done.at(-1).data.answer, "Saved.");

  const [latest, previous] = await client.threads.getHistory(thread_id, { limit: 2 });
  const before = { configurable: latest.checkpoint };
  assert.deepEqual(await client.threads.getHistory(thread_id, { limit: 1, before }), [previous]);
}

async function batchesAndCancels() {
  const [run] = await client.runs.createBatch([{ assistantId: "agent", input: say("Count") }]);
  assert.equal((await collect(client.runs.joinStream(null, run.run_id))).at(-1).data.stop_reason, "answered");

  const { thread_id } = await client.threads.create();
  const { run_id } = await client.runs.create(thread_id, "agent", { input: say("Count"), afterSeconds: 60 });
  await client.runs.cancel(thread_id, run_id, true, "interrupt", { reason: "changed my mind" });
  assert.equal((await client.runs.get(thread_id, run_id)).cancel_reason, "changed my mind");
}

await streamsAndRejoins();
await resumesAnInterrupt();
await batchesAndCancels();

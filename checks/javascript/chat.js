// Chats through one front end. Usage: node chat.js URL GRAPH FRONT_END
// It prints "restart" when the server is to be killed, and goes on at the next line of its input.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { Client } from "@langchain/langgraph-sdk";
import { FRONT_ENDS } from "./front_ends.js";

const [apiUrl, graph, frontEnd] = process.argv.slice(2);
const COUNT = "one two three four five six seven eight nine ten";
const { thread_id: threadId } = await new Client({ apiUrl }).threads.create();

function open(earlier) {
  const views = [];
  const changes = new EventEmitter();
  function show(view) {
    views.push({ ...view, texts: view.texts.filter(Boolean) });
    changes.emit("view");
  }
  async function until(isWanted) {
    const signal = AbortSignal.timeout(30_000);
    while (!(views.length && isWanted(views.at(-1)))) {
      await once(changes, "view", { signal }).catch(() => {
        assert.fail(`${isWanted} never held: ${JSON.stringify(views.at(-1))} ${views.at(-1)?.error}`);
      });
    }
    assert.deepEqual(views.map((view) => view.error).filter(Boolean), []);
    return views.at(-1);
  }
  const settles = (...texts) =>
    until((view) => !view.isBusy && !view.question && view.texts.join("|") === texts.join("|"));
  return { ...FRONT_ENDS[frontEnd]({ apiUrl, graph, threadId, show, earlier }), views, until, settles };
}

async function restart() {
  console.log("restart");
  await once(process.stdin, "data");
}

async function counts(page, before) {
  const from = page.views.length;
  page.say("Count");
  await page.settles(...before, "Count", COUNT);
  const growing = page.views.slice(from).map((view) => view.texts[before.length + 1]);
  const parts = new Set(growing.filter((text) => text && text !== COUNT));
  assert.ok(parts.size > 1 && [...parts].every((text) => COUNT.startsWith(text)), `streamed ${[...parts]}`);
  return [...before, "Count", COUNT];
}

async function isAsked(page) {
  const { question } = await page.until((view) => view.question && !view.isBusy);
  const [request] = question.action_requests;
  assert.equal(request.name, "write_file");
  return { decisions: [{ id: request.id, type: "approve" }] };
}

async function approves(page, before) {
  page.answer(await isAsked(page));
  await page.settles(...before, "Overwrite", "Saved.");
  return [...before, "Overwrite", "Saved."];
}

let page = open();
await page.settles();
let texts = await counts(page, []);
page.say("Overwrite");
texts = await approves(page, texts);

// The page stays open while the server dies with a question waiting.
page.say("Overwrite");
await isAsked(page);
await restart();
texts = await counts(page, await approves(page, texts));

// The page is loaded anew after the server has died.
page.say("Overwrite");
await isAsked(page);
page.close();
await restart();
page = open(page);
texts = await approves(page, texts);
page.close();

// A page that is loaded on a finished chat is not asked the old questions again.
page = open(page);
await page.settles(...texts);
texts = await counts(page, texts);
assert.ok(page.views.every((view) => !view.question));

// The server dies in the middle of an answer. Its successor writes the answer anew.
page.say("Count");
await page.until((view) => view.texts[texts.length + 1]);
await restart();
await page.settles(...texts, "Count", COUNT);
page.close();
process.exit(0);

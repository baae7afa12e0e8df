// Fetches the trees of answers: one request at a time, for the answers nearest the screen first.

import { request } from "../server.js";

const BATCH = { characters: 12_000, answers: 30 };
const MAX_CHARACTERS = 100_000;
const KEPT = 500;
const MILLISECONDS = { rest: 200, late: 700, retry: 1_000 };

const known = new Map();
const waiting = new Set();
let isFetching = false;

const keyOf = ({ text, unsupported }) => `${unsupported}\0${text}`;
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export const knownRendering = (view) => known.get(keyOf(view));

export function wantRendering(view) {
  if (view.text.length > MAX_CHARACTERS) return view.take(view.rendering, true);
  waiting.add(view);
  if (!isFetching) fetchAll();
}

async function fetchAll() {
  isFetching = true;
  try {
    // By then the views are in the page, and it has scrolled.
    await sleep(0);
    while (waiting.size) await sleep(await fetchBatch(nextBatch()));
  } finally {
    isFetching = false;
  }
}

function nextBatch() {
  for (const view of waiting) if (!view.node.isConnected || view.isCurrent) waiting.delete(view);
  const distances = new Map([...waiting].map((view) => [view, distanceToScreen(view.node)]));
  const nearestFirst = [...waiting].sort((a, b) => distances.get(a) - distances.get(b));
  let size = 0;
  return nearestFirst
    .filter((view, index) => (size += view.text.length) <= BATCH.characters || index === 0)
    .slice(0, BATCH.answers);
}

function distanceToScreen(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return Math.max(top - innerHeight, -bottom, 0);
}

/** Returns how long to wait before the next request. */
async function fetchBatch(views) {
  if (!views.length) return 0;
  const answers = views.map(({ text, unsupported }) => ({ text, unsupported }));
  const showPlainly = () => waiting.forEach((view) => view.take(view.rendering, true));
  const timer = setTimeout(showPlainly, MILLISECONDS.late);
  const started = performance.now();
  // Half of an emoji would make the server refuse the whole batch.
  const body = { answers: answers.map((each) => ({ ...each, text: each.text.toWellFormed() })) };
  const trees = await request("POST", "console/markdown", body).catch((error) => error);
  clearTimeout(timer);
  if (trees instanceof Error) {
    showPlainly();
    const isRefused = [400, 413, 422].includes(trees.status);
    if (isRefused) for (const view of views) waiting.delete(view);
    return isRefused ? MILLISECONDS.rest : MILLISECONDS.retry;
  }
  const isStreaming = views.some(
    (view, index) => view.rendering || view.text !== answers[index].text,
  );
  views.forEach((view, index) => deliver(view, { ...answers[index], blocks: trees[index] }));
  // A long answer costs the server more, so it is sent less often.
  const rest = Math.min(Math.max(MILLISECONDS.rest, 3 * (performance.now() - started)), 1_000);
  return isStreaming ? rest : 0;
}

function deliver(view, rendering) {
  if (view.rendering) known.delete(keyOf(view.rendering));
  known.set(keyOf(rendering), rendering);
  if (known.size > KEPT) known.delete(known.keys().next().value);
  if (!view.isCurrent) view.take(rendering, false);
  if (view.isCurrent) waiting.delete(view);
}

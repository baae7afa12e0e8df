// The threads, most recently used first, as far down as a person has looked; and a search of them.

import { request } from "../server.js";

const PAGE = 50;
// Threads that were deleted elsewhere move the later ones up.
const OVERLAP = 10;

const isNewer = (one, other) => Date.parse(one.updated_at) > Date.parse(other.updated_at);

function fetchThreads(fields) {
  const select = ["thread_id", "title", "status", "updated_at"];
  const order = { sort_by: "updated_at", sort_order: "desc" };
  return request("POST", "threads/search", { limit: PAGE, select, ...order, ...fields });
}

export class ThreadList {
  threads = [];
  hasMore = false;
  query = "";
  /** What `query` found, each thread with any `passage`. Null until that is known. */
  found = null;

  find(threadId) {
    return this.threads.find((thread) => thread.thread_id === threadId);
  }

  /** Any change brings a thread to the top, so the first page tells of all but deletions below. */
  async refresh() {
    const page = await fetchThreads({});
    const last = page[PAGE - 1];
    const joinsOn = last && this.find(last.thread_id)?.updated_at === last.updated_at;
    const below = joinsOn ? this.threads.filter((thread) => !isNewer(thread, last)) : [];
    if (!joinsOn) this.hasMore = Boolean(last);
    this.threads = distinct([...page, ...below]);
  }

  async loadMore() {
    const limit = 2 * PAGE + OVERLAP;
    const page = await fetchThreads({ limit, offset: Math.max(this.threads.length - OVERLAP, 0) });
    this.hasMore = page.length === limit;
    this.threads = distinct([...this.threads, ...page]);
  }

  async search(query) {
    this.query = query;
    const found = query ? await searchThreads(query) : null;
    if (query === this.query) this.found = found;
  }

  /** Shows at once what the server has just done. With no title, the thread is gone. */
  note(threadId, title) {
    const changed = (threads) =>
      threads.flatMap((each) => (each.thread_id !== threadId ? each : title ? { ...each, title } : []));
    this.threads = changed(this.threads);
    this.found &&= changed(this.found);
  }
}

async function searchThreads(query) {
  const [titled, passages] = await Promise.all([
    fetchThreads({ title: query }),
    request("GET", `messages?${new URLSearchParams({ query, limit: PAGE })}`),
  ]);
  const ids = passages.map((passage) => passage.thread_id);
  const threads = ids.length ? await fetchThreads({ ids }) : [];
  const spoken = passages.flatMap(({ thread_id: id, text }) =>
    threads.filter((thread) => thread.thread_id === id).map((thread) => ({ ...thread, passage: text })),
  );
  return distinct([...titled, ...spoken]);
}

function distinct(threads) {
  const seen = new Set();
  return threads.filter(({ thread_id: id }) => !seen.has(id) && seen.add(id));
}

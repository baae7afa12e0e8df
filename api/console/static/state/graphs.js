// The server's graphs, and what it says about each.

import { request } from "../server.js";

export const LOCAL_USER = "local";

export class Graphs {
  ids = [];
  /** The schemas of each graph that has been asked about. They outlast the server's absence. */
  schemas = new Map();
  #described = new Map();

  get defaultId() {
    return this.ids.includes("agent") ? "agent" : this.ids[0];
  }

  /** Also forgets the descriptions, as a server that was away may have come back with new code. */
  async load() {
    // Not the assistants: a project's `auth` may hide those of its graphs, which anybody may run.
    const { data } = await request("GET", "v1/models");
    this.ids = data.map((graph) => graph.id).sort();
    this.#described.clear();
  }

  /** A graph's `graph` or `schemas`, or null if the server will not give it. */
  describe(graphId, part) {
    const path = `assistants/${encodeURIComponent(graphId)}/${part}`;
    const giveUp = (error) => {
      if (!error.isAway) return null;
      this.#described.delete(path);
      throw error;
    };
    if (!this.#described.has(path)) this.#described.set(path, request("GET", path).catch(giveUp));
    return this.#described.get(path);
  }

  async loadSchemas(graphId) {
    this.schemas.set(graphId, await this.describe(graphId, "schemas"));
  }

  /** With its subgraphs, unless one of them cannot be drawn, as a remote one may not. */
  async drawingOf(graphId) {
    return (await this.describe(graphId, "graph?xray=true")) ?? this.describe(graphId, "graph");
  }

  /** Who is asking and in which time zone, as far as the graph's context takes those as text. */
  contextFor(graphId) {
    const fields = this.schemas.get(graphId)?.context_schema?.properties ?? {};
    const known = { user: LOCAL_USER, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone };
    return Object.fromEntries(Object.entries(known).filter(([name]) => takesText(fields[name])));
  }
}

const takesText = (schema) => schema?.type === "string" || schema?.anyOf?.some(takesText);

// The right column: the graph, and panels that open under it.

import { drawViewer, opened } from "../debugger/viewer.js";
import { byId, html, reconcile, setText } from "../dom.js";
import { problemItem } from "../faults.js";
import { drawGraph, lightGraph } from "../graph.js";
import { say } from "../strings.js";
import { checkpointsPanel } from "./checkpoints.js";
import { Loaded } from "./loaded.js";

/**
 * A panel is `{id, title, version(session), load(session), items(data, session, reload)}`. While it
 * is open, it is loaded whenever its version or the thread changes, and draws its items in a list.
 */
const PANELS = [checkpointsPanel];

const picture = new Loaded();
const contents = new Map(PANELS.map((panel) => [panel, new Loaded()]));

export function watchInspector(redraw) {
  for (const loaded of [picture, opened, ...contents.values()]) loaded.onChange = redraw;
  for (const { id } of PANELS) {
    const parts = [html("summary", {}), html("ol", {}), html("div", {})];
    byId("inspector").append(html("details", { id, class: "panel", ontoggle: redraw }, parts));
  }
}

export function drawInspector(session) {
  drawViewer(session);
  drawPicture(session);
  for (const panel of PANELS) drawPanel(panel, session);
}

function drawPicture({ conversation: { graphId, mirror }, graphs, contacts }) {
  picture.want(graphId, contacts, async () => graphId && graphs.drawingOf(graphId));
  const graph = picture.data;
  const build = () => drawGraph(graph, say("graph"));
  reconcile(byId("graph"), [graph && { key: "graph", shows: graph, build }]);
  const { run, state } = mirror;
  lightGraph(byId("graph"), run ? [...run.tasks.values()] : [], run ? [] : (state.next ?? []));
}

function drawPanel(panel, session) {
  const [summary, list, foot] = byId(panel.id).children;
  setText(summary, say(panel.title));
  if (!byId(panel.id).open) return;
  const loaded = contents.get(panel);
  const version = JSON.stringify([session.contacts, panel.version(session)]);
  loaded.want(session.conversation, version, () => panel.load(session));
  const reload = () => loaded.expire();
  reconcile(list, loaded.data ? panel.items(loaded.data, session, reload) : []);
  reconcile(foot, [problemItem("fault", !loaded.fault?.isAway && loaded.fault)]);
}

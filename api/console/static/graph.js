// Draws a graph from the server's description of it, top to bottom.

import { svg } from "./dom.js";

const NODE = { width: 136, height: 30 };
const PITCH = { x: 152, y: 56 };
const MARGIN = 62;
const LABEL_CHARS = 17;

export function drawGraph({ nodes, edges }, label) {
  const ids = nodes.map((node) => String(node.id));
  const rows = arrange(ids, edges);
  const width = Math.max(...rows.map((row) => row.length)) * PITCH.x + 2 * MARGIN;
  const places = new Map(
    rows.flatMap((row, level) =>
      row.map((id, index) => {
        const x = width / 2 + (index - (row.length - 1) / 2) * PITCH.x;
        return [id, { x, y: level * PITCH.y + NODE.height / 2 + 2, level }];
      }),
    ),
  );
  const height = (rows.length - 1) * PITCH.y + NODE.height + 4;
  const head = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
  };
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    svg("marker", { ...head, orient: "auto" }, svg("path", { d: "M0 0 8 4 0 8z" })),
    edges.map((edge) =>
      drawEdge(places.get(edge.source), places.get(edge.target), edge.conditional),
    ),
    ids.map((id) => drawNode(id, places.get(id))),
  );
}

/** Lights the nodes at work, and outlines those that a paused run is waiting at. */
export function lightGraph(parent, active, waiting) {
  for (const node of parent.querySelectorAll("[data-node]")) {
    node.classList.toggle("active", active.includes(node.dataset.node));
    node.classList.toggle("waiting", waiting.includes(node.dataset.node));
  }
}

/** Puts each node one row below the lowest node that leads to it, leaving out loops. */
function arrange(ids, edges) {
  const targets = (id) => edges.filter((edge) => edge.source === id).map((edge) => edge.target);
  const seen = new Set();
  const order = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    targets(id).forEach(visit);
    order.unshift(id);
  };
  ids.forEach(visit);
  const levels = new Map(ids.map((id) => [id, 0]));
  order.forEach((id, index) => {
    for (const target of targets(id).filter((other) => order.indexOf(other) > index)) {
      levels.set(target, Math.max(levels.get(target), levels.get(id) + 1));
    }
  });
  const rows = [];
  for (const [id, level] of levels) (rows[level] ??= []).push(id);
  return rows;
}

function drawNode(id, { x, y }) {
  const terminal = id.match(/^__(start|end)__$/)?.[1];
  const name = terminal ?? (id.length > LABEL_CHARS ? `${id.slice(0, LABEL_CHARS - 1)}…` : id);
  const { width, height } = NODE;
  return svg(
    "g",
    { "data-node": id, class: terminal ? "node terminal" : "node" },
    svg("title", {}, id),
    svg("rect", {
      x: x - width / 2,
      y: y - height / 2,
      width,
      height,
      rx: terminal ? height / 2 : 7,
    }),
    svg("text", { x, y }, name),
  );
}

function drawEdge(from, to, isConditional) {
  const rows = to.level - from.level;
  const attributes = {
    class: isConditional ? "edge conditional" : "edge",
    "marker-end": "url(#arrow)",
  };
  if (from === to) {
    // On top of the node, as other edges leave from its sides.
    const [x, y] = [from.x + NODE.width / 2 - 16, from.y - NODE.height / 2];
    const d = `M${x} ${y} C${x + 6} ${y - 24} ${x - 28} ${y - 24} ${x - 22} ${y}`;
    return svg("path", { ...attributes, d });
  }
  if (rows === 1) {
    const d = `M${from.x} ${from.y + NODE.height / 2} L${to.x} ${to.y - NODE.height / 2}`;
    return svg("path", { ...attributes, d });
  }
  // Edges that skip rows bow out to the right, and edges that go back bow out to the left.
  const side = rows >= 0 ? 1 : -1;
  const [x1, x2] = [from, to].map(({ x }) => x + (side * NODE.width) / 2);
  const bow = side * Math.min(20 + 20 * Math.abs(rows), MARGIN + 24);
  // The longer an edge, the further out it meets its nodes, so that arrows stay apart.
  const spread = rows ? side * Math.max(Math.min(9 * Math.abs(rows) - 22, 10), -5) : 9;
  const [y1, y2] = [from.y - spread, to.y + spread];
  return svg("path", {
    ...attributes,
    d: `M${x1} ${y1} C${x1 + bow} ${y1} ${x2 + bow} ${y2} ${x2} ${y2}`,
  });
}

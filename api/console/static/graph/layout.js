// Lays a graph out in rows, top to bottom, so that no edge runs through a node or a label.
//
// Nodes take the even rows. An edge holds a place in each row that it crosses, and one of those
// places is as large as its label.

const GAP = { nodes: 14, edges: 10, rows: 13 };
const SWEEPS = 8;
const PORT_PITCH = 12;

const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / numbers.length;

/**
 * Takes nodes `{id, width, height}`, the first of them the start, and edges
 * `{source, target, label: {width, height}}`. Gives each node and label its centre `x, y`, and each
 * edge its `points`. Returns the size of the whole.
 */
export function layOut(nodes, edges, lastId) {
  const places = new Map(nodes.map((node) => [node.id, Object.assign(node, { up: [], down: [] })]));
  const order = rank(places, edges, lastId);
  const rows = [];
  const enter = (place) => (rows[place.row] ??= []).push(place);
  order.forEach(enter);
  const routes = edges.map((edge) => route(edge, places));
  for (const path of routes) path.slice(1, -1).forEach(enter);
  const filled = rows.filter(Boolean);
  untangle(filled);
  placeAcross(filled);
  for (const path of routes) straighten(path.slice(1, -1), filled);
  const size = { width: alignLeft(filled.flat()), height: placeDown(filled) };
  edges.forEach((edge, index) => trace(edge, routes[index]));
  return size;
}

/** Puts each node below all that lead to it, leaving out the edges that close a loop. */
function rank(places, edges, lastId) {
  const targets = Map.groupBy(edges, (edge) => edge.source);
  const after = (node) => (targets.get(node.id) ?? []).map((edge) => places.get(edge.target));
  const seen = new Set();
  const order = [];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    after(node).reverse().forEach(visit);
    order.unshift(node);
  };
  places.forEach(visit);
  order.forEach((node, index) => Object.assign(node, { index, row: 0 }));
  for (const node of order) {
    for (const next of after(node)) {
      if (next.index > node.index) next.row = Math.max(next.row, node.row + 2);
    }
  }
  const last = places.get(lastId);
  if (last) last.row = Math.max(-2, ...order.filter((n) => n !== last).map((n) => n.row)) + 2;
  return order;
}

/** The places that an edge passes, top first. A loop on one node turns in the row below it. */
function route(edge, places) {
  const [top, bottom] = [edge.source, edge.target]
    .map((id) => places.get(id))
    .sort((a, b) => a.row - b.row);
  const count = Math.max(bottom.row - top.row - 1, 1);
  const between = Array.from({ length: count }, (_, index) => {
    const isLabelled = edge.label && index === (top.id === edge.source ? 0 : count - 1);
    const place = isLabelled ? edge.label : { width: top === bottom ? 16 : 0, height: 0 };
    return Object.assign(place, { row: top.row + 1 + index, isEdge: true, up: [], down: [] });
  });
  const path = [top, ...between, bottom];
  for (let index = 1; index < path.length - (top === bottom ? 1 : 0); index++) {
    path[index - 1].down.push(path[index]);
    path[index].up.push(path[index - 1]);
  }
  return path;
}

/** Sorts each row by where its neighbours are, and keeps the order with the fewest crossings. */
function untangle(rows) {
  const number = (row) => row.forEach((place, index) => (place.x = (index + 0.5) / row.length));
  rows.forEach(number);
  let best = { crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "down" : "up";
    for (const row of side === "up" ? rows : rows.toReversed()) {
      for (const place of row) if (place[side].length) place.x = mean(place[side].map((p) => p.x));
      number(row.sort((a, b) => a.x - b.x));
    }
    const crossings = rows.reduce((sum, row) => sum + crossingsBelow(row), 0);
    if (crossings < best.crossings) best = { crossings, rows: rows.map((row) => [...row]) };
  }
  rows.splice(0, rows.length, ...(best.rows ?? []));
}

function crossingsBelow(row) {
  const ends = row.flatMap((place) => place.down.map((below) => below.x).sort((a, b) => a - b));
  return ends.reduce(
    (sum, x, index) => sum + ends.slice(index).filter((next) => next < x).length,
    0,
  );
}

/** Draws each place towards its neighbours, as far as the others in its row allow. */
function placeAcross(rows) {
  for (const row of rows) spread(row, () => 0);
  for (let sweep = 0; sweep < 6 * SWEEPS; sweep++) {
    for (const row of sweep % 2 ? rows.toReversed() : rows) spread(row, wantedX);
  }
}

/** Lines up as many of an edge's places as have room to, so that it bends only where it must. */
function straighten(places, rows) {
  const runs = [];
  for (const place of places) {
    const row = rows.find((each) => each[0].row === place.row);
    const [left, right] = [-1, 1].map((step) => row[row.indexOf(place) + step]);
    const least = left ? left.x + (left.width + place.width) / 2 + GAP.edges : -Infinity;
    const most = right ? right.x - (right.width + place.width) / 2 - GAP.edges : Infinity;
    const run = runs.at(-1);
    if (!run || least > run.most || most < run.least) runs.push({ least, most, places: [place] });
    else {
      Object.assign(run, { least: Math.max(least, run.least), most: Math.min(most, run.most) });
      run.places.push(place);
    }
  }
  for (const run of runs) {
    const x = Math.min(Math.max(mean(run.places.map((place) => place.x)), run.least), run.most);
    for (const place of run.places) place.x = x;
  }
}

function alignLeft(places) {
  const left = places.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity);
  for (const place of places) place.x -= left;
  return places.reduce((most, { x, width }) => Math.max(most, x + width / 2), 0);
}

function wantedX(place) {
  const sides = [place.up, place.down].filter((side) => side.length);
  return sides.length ? mean(sides.map((side) => mean(side.map((other) => other.x)))) : place.x;
}

/** Places that would overlap move as one block, to the middle of where they want to be. */
function spread(row, wanted) {
  const blocks = [];
  let offset = 0;
  row.forEach((place, index) => {
    const before = row[index - 1];
    const gap = before?.isEdge && place.isEdge ? GAP.edges : GAP.nodes;
    if (before) offset += (before.width + place.width) / 2 + gap;
    // Edges give way, so that the nodes of a chain stand in line.
    const weight = place.isEdge ? 1 : 4;
    const block = { members: [{ place, offset }], weight, x: wanted(place) - offset };
    while (blocks.length && blocks.at(-1).x > block.x) {
      const other = blocks.pop();
      block.x = (block.x * block.weight + other.x * other.weight) / (block.weight + other.weight);
      block.weight += other.weight;
      block.members = [...other.members, ...block.members];
    }
    blocks.push(block);
  });
  for (const { members, x } of blocks) for (const each of members) each.place.x = x + each.offset;
}

/** The further edges run sideways between two rows, the more room they get to turn in. */
function placeDown(rows) {
  let y = 0;
  let gap = 0;
  for (const row of rows) {
    const rowHeight = Math.max(...row.map((place) => place.height));
    for (const place of row) Object.assign(place, { y: y + gap + rowHeight / 2, rowHeight });
    y += gap + rowHeight;
    const slants = row.flatMap((place) => place.down.map((below) => Math.abs(below.x - place.x)));
    gap = GAP.rows + Math.min(Math.max(0, ...slants) / 7, 3 * GAP.rows);
  }
  return y;
}

/** An edge goes straight down through a row, and turns only between rows. */
function trace(edge, path) {
  const [top, bottom] = [path[0], path.at(-1)];
  const through = (x, ...ys) => ys.map((y) => ({ x, y }));
  const out = (x) => through(x, top.y + top.height / 2, top.y + top.rowHeight / 2);
  const start = port(top, top.down, path[1]);
  if (top === bottom) {
    const { x, y } = path[1];
    edge.points = [
      ...out(start - 4),
      { x: x - 8, y },
      { x: x + 8, y },
      ...out(start + 4).reverse(),
    ];
    return;
  }
  const end = port(bottom, bottom.up, path.at(-2));
  const crossed = path.slice(1, -1).filter((place) => place.rowHeight > 0);
  edge.points = [
    ...out(start),
    ...crossed.flatMap(({ x, y, rowHeight }) => through(x, y - rowHeight / 2, y + rowHeight / 2)),
    ...through(end, bottom.y - bottom.rowHeight / 2, bottom.y - bottom.height / 2),
  ];
  if (top.id !== edge.source) edge.points.reverse();
}

/** Edges meet a node side by side, each as near as it can to where it goes. */
function port(node, neighbours, neighbour) {
  const sorted = neighbours.toSorted((a, b) => a.x - b.x);
  const reach = Math.max(node.width / 2 - 10, 0);
  const pitch = Math.min(PORT_PITCH, (2 * reach) / sorted.length);
  const index = sorted.indexOf(neighbour);
  const least = node.x - reach + index * pitch;
  const most = node.x + reach - (sorted.length - 1 - index) * pitch;
  return Math.min(Math.max(neighbour.x, least), most);
}

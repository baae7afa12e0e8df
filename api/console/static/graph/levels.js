// Sorts a drawing whose subgraphs are spread out (`outer:inner`) into one level for each graph.

export const START = "__start__";
export const END = "__end__";

/** The nodes `{id, name, inner}` and edges directly under `prefix`, with the start first. */
export function levelOf(drawing, prefix = "") {
  const childOf = (id) =>
    String(id).startsWith(prefix) && String(id).slice(prefix.length).split(":")[0];
  const edges = new Map();
  for (const edge of drawing.edges) {
    const [from, to] = [childOf(edge.source), childOf(edge.target)];
    const isDeeper = from === to && edge.source !== prefix + from;
    if ((!from && !to) || isDeeper) continue;
    // An edge from outside leads to where a subgraph starts, and one to outside leaves its end.
    const [source, target] = [from || START, to || END];
    if ((!from && to === START) || (!to && from === END)) continue;
    const isInside = from && to;
    const text = isInside && edge.data != null ? String(edge.data) : "";
    const isConditional = Boolean(isInside && edge.conditional);
    edges.set(`${source}:${target}:${text}`, { source, target, text, isConditional });
  }
  const ids = new Set(drawing.nodes.map((node) => String(node.id)));
  const ends = [...edges.values()].flatMap(({ source, target }) => [source, target]);
  const names = [...new Set([...[...ids].map(childOf).filter(Boolean), ...ends])];
  const nodes = names
    .sort((a, b) => (b === START) - (a === START))
    .map((name) => {
      const id = prefix + name;
      const isSubgraph = [...ids].some((other) => other.startsWith(`${id}:`));
      return { id, name, inner: isSubgraph ? levelOf(drawing, `${id}:`) : null };
    });
  const full = ({ source, target, ...rest }) => ({
    source: prefix + source,
    target: prefix + target,
    ...rest,
  });
  return { prefix, nodes, edges: [...edges.values()].map(full) };
}

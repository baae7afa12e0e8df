// Draws one graph and the subgraphs that are open in it. Names are wrapped, and never cut.

import { svg } from "../dom.js";
import { layOut } from "./layout.js";
import { END, START } from "./levels.js";

const FONT_PIXELS = 12;
const LINE = { height: 15, width: 148 };
const PADDING = { x: 10, y: 7, subgraph: 10 };
const MARGIN = 8;
// The picture shrinks to fit its frame only so far. Beyond that, the frame scrolls.
const SMALLEST_FONT_PIXELS = 11;

const ruler = new OffscreenCanvas(0, 0).getContext("2d");

/** `opened` holds the ids of the open subgraphs, and `toggle(id)` opens or closes one. */
export function drawPicture(level, label, opened, toggle) {
  ruler.font = `${FONT_PIXELS}px ${getComputedStyle(document.documentElement).fontFamily}`;
  const { width, height, parts } = drawLevel(level, { opened, toggle });
  const size = { width: Math.ceil(width) + 2 * MARGIN, height: Math.ceil(height) + 2 * MARGIN };
  const viewBox = `${-MARGIN} ${-MARGIN} ${size.width} ${size.height}`;
  const picture = svg("svg", { viewBox, role: "group", "aria-label": label }, parts);
  picture.style.setProperty("--width", `${size.width}px`);
  picture.style.minWidth = `${Math.ceil((size.width * SMALLEST_FONT_PIXELS) / FONT_PIXELS)}px`;
  return picture;
}

function drawLevel(level, folds) {
  const nodes = level.nodes.map((node) => measured(node, level.prefix, folds));
  const edges = level.edges.map((edge) => ({
    ...edge,
    label: edge.text && caption(edge.text, 3, 1),
  }));
  const size = layOut(nodes, edges, level.prefix + END);
  const labels = edges.filter((edge) => edge.label).map(({ label }) => drawLabel(label));
  return {
    ...size,
    parts: [edges.map(drawEdge), labels, nodes.map((node) => drawNode(node, folds))],
  };
}

function measured(node, prefix, folds) {
  if (node.name === START || node.name === END) {
    const size = prefix
      ? { width: 9, height: 9, lines: [] }
      : caption(node.name.slice(2, -2), 14, 4);
    return { ...node, ...size, kind: "terminal" };
  }
  if (!node.inner) return { ...node, ...caption(node.name), kind: "" };
  const isOpen = folds.opened.has(node.id);
  const head = caption(node.name, PADDING.x + 7);
  if (!isOpen) return { ...node, ...head, head, kind: "subgraph" };
  const body = drawLevel(node.inner, folds);
  const width = Math.max(head.width, body.width + 2 * PADDING.subgraph);
  const height = head.height + body.height + PADDING.subgraph;
  return { ...node, ...head, head, body, width, height, kind: "subgraph open" };
}

function caption(text, paddingX = PADDING.x, paddingY = PADDING.y) {
  const widthOf = (line) => ruler.measureText(line).width;
  const words = text.split(/(?<=[_\s./-])(?![_\s./-])|(?<=[a-z])(?=[A-Z])/);
  const lines = [""];
  for (const part of words.flatMap((word) => (widthOf(word) > LINE.width ? [...word] : word))) {
    if (lines.at(-1) && widthOf(lines.at(-1) + part) > LINE.width) lines.push("");
    lines[lines.length - 1] += part;
  }
  const width = Math.max(...lines.map(widthOf)) + 2 * paddingX;
  return { lines, width, height: lines.length * LINE.height + 2 * paddingY };
}

/** The lines, centred on `x, y`. */
function drawLines(lines, x, y) {
  const top = y - ((lines.length - 1) * LINE.height) / 2;
  return svg(
    "text",
    {},
    lines.map((line, index) => svg("tspan", { x, y: top + index * LINE.height }, line)),
  );
}

const drawBox = ({ x, y, width, height }, rx) =>
  svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });

const drawLabel = (label) =>
  svg("g", { class: "edge-label" }, drawBox(label, 4), drawLines(label.lines, label.x, label.y));

function drawNode(node, folds) {
  const { id, kind, x, y, height, head, body } = node;
  const box = drawBox(node, kind === "terminal" ? height / 2 : 7);
  const attributes = { "data-node": id, class: `node ${kind}`.trim() };
  if (!head) return svg("g", attributes, box, drawLines(node.lines, x, y));
  const top = y - height / 2;
  const transform = body && `translate(${x - body.width / 2} ${top + head.height})`;
  const heading = drawHeading({ ...node, y: top + head.height / 2, height: head.height }, folds);
  return svg("g", attributes, box, heading, body && svg("g", { transform }, body.parts));
}

function drawHeading(node, { toggle }) {
  const { id, name, x, y, width, head, body } = node;
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    toggle(id);
  };
  const control = {
    role: "button",
    tabindex: 0,
    "aria-label": name,
    "aria-expanded": String(Boolean(body)),
  };
  const left = x - width / 2;
  return svg(
    "g",
    { class: "heading", ...control, onclick: () => toggle(id), onkeydown },
    drawBox(node, 7),
    svg("path", { d: body ? `M${left + 8} ${y - 2} l4 4 4-4` : `M${left + 10} ${y - 4} l4 4-4 4` }),
    drawLines(node.lines, left + head.width / 2 + 7, y),
  );
}

function drawEdge({ points, isConditional }) {
  const distinct = points.filter(
    (p, index) => p.x !== points[index - 1]?.x || p.y !== points[index - 1].y,
  );
  const tip = distinct.at(-1);
  const back = Math.sign(distinct.at(-2).y - tip.y) * 6;
  // The line ends behind the arrow's head, so that it enters the head straight.
  const line = [...distinct.slice(0, -1), { x: tip.x, y: tip.y + back }];
  const curves = line.slice(1).map((to, index) => {
    const from = line[index];
    const middle = (from.y + to.y) / 2 + (from.y === to.y ? 9 : 0);
    return `C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${to.y}`;
  });
  return svg(
    "g",
    { class: isConditional ? "edge conditional" : "edge" },
    svg("path", { class: "line", d: `M${line[0].x} ${line[0].y} ${curves.join(" ")}` }),
    svg("path", { class: "head", d: `M${tip.x} ${tip.y} l-3.2 ${back} h6.4z` }),
  );
}

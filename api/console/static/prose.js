// Turns Markdown into elements. Every tag comes from the parser's fixed set, never from the text.

import { html, link } from "./dom.js";
import { parseMarkdown } from "./markdown.js";

export const prose = (text) => html("div", { class: "prose" }, parseMarkdown(text).map(build));

function build(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(build);
  if (node.tag === "a") return link(node.href, children);
  return html(node.tag, { value: node.value, class: node.align }, children);
}

// Shows an answer. The server reads its Markdown; until it has, the text shows as it is.

import { html } from "./dom.js";
import { buildPiece } from "./prose/build.js";
import { keepingSelection, morph } from "./prose/morph.js";
import { knownRendering, wantRendering } from "./prose/renderings.js";

// Text that has just arrived shows at once, up to the first sign that Markdown may take away.
const PLAIN_START = /^[^\n*_`$\\[【|<~#]*/;
const TAKES_TEXT = /^(p|h\d|li|t[dh]|pre)$/;
const HOLDS_BLOCKS = /^(blockquote|[uo]l|li|table|thead|tbody|tr)$/;

const views = new WeakMap();

/**
 * The options are the turn's `sources`, its `unsupported` figures, the `files` that it wrote, and
 * `fileView(path, {label, isImage})`, which gives the element for a link to one of those files.
 */
export function prose(text, options) {
  const node = html("div", { class: "prose" });
  views.set(node, new ProseView(node));
  return updateProse(node, text, options);
}

/** Changes only what differs, so that a selection in the answer stays. */
export function updateProse(node, text, options = {}) {
  views.get(node).show(text, options);
  return node;
}

class ProseView {
  text = "";
  /** The latest `{text, unsupported, blocks}`, which may be of an earlier text. */
  rendering = null;
  /** Whether the rendering is overdue, so that all the text after it must show plainly. */
  isLate = false;
  #drawn = [];

  constructor(node) {
    this.node = node;
  }

  show(text, options) {
    Object.assign(this, { text, options, unsupported: options.unsupported ?? [] });
    this.take(knownRendering(this) ?? this.rendering, this.isLate);
    if (!this.isCurrent) wantRendering(this);
  }

  get isCurrent() {
    const { text, unsupported } = this.rendering ?? {};
    return text === this.text && String(unsupported) === String(this.unsupported);
  }

  take(rendering, isLate) {
    Object.assign(this, { rendering, isLate });
    this.node.classList.toggle("awaited", !this.rendering && !isLate);
    keepingSelection(this.node, () => this.#draw(this.#blocks()));
  }

  #blocks() {
    const { text = "", blocks = [] } = this.rendering ?? {};
    if (text === this.text) return blocks;
    // A rewritten answer keeps its old look for a moment, rather than flash.
    if (!this.text.startsWith(text.trimEnd())) return this.isLate ? [plain(this.text)] : blocks;
    const rest = this.text.slice(text.trimEnd().length);
    if (this.isLate || !blocks.length) return [...blocks, plain(rest.trimStart())];
    return [...blocks.slice(0, -1), extended(blocks.at(-1), rest.match(PLAIN_START)[0])];
  }

  #draw(blocks) {
    const { sources, files, fileView } = this.options;
    const setting = JSON.stringify([document.documentElement.lang, sources, files, !fileView]);
    const nodes = [...this.node.children];
    this.#drawn = blocks.map((block, index) => {
      const old = this.#drawn[index];
      const json = old?.block === block ? old.json : JSON.stringify(block);
      if (!old) this.node.append(buildPiece(block, this.options));
      else if (old.json !== json || old.setting !== setting) {
        morph(nodes[index], buildPiece(block, this.options));
      }
      return { block, json, setting };
    });
    for (const node of nodes.slice(blocks.length)) node.remove();
  }
}

const plain = (text) => ({ tag: "p", attributes: {}, children: [text] });

/** A copy of the block, with more text at its very end. */
function extended(block, text) {
  const last = block.children.at(-1);
  if (HOLDS_BLOCKS.test(block.tag) && last?.tag) {
    return { ...block, children: [...block.children.slice(0, -1), extended(last, text)] };
  }
  return TAKES_TEXT.test(block.tag) ? { ...block, children: [...block.children, text] } : block;
}

// A graph's picture in a frame that scrolls, with a larger view and the nodes at work lit.

import { button, html } from "./dom.js";
import { levelOf } from "./graph/levels.js";
import { drawPicture } from "./graph/picture.js";
import { say } from "./strings.js";

const views = new WeakMap();

/** Takes the server's drawing. One that was asked for with `xray` has subgraphs that open. */
export function drawGraph(drawing, label) {
  const view = new GraphView(levelOf(drawing), label);
  views.set(view.node, view);
  return view.node;
}

/** Lights the nodes at work, and outlines those where a run waits. An inner one is `outer:inner`. */
export function lightGraph(parent, active, waiting) {
  views.get(parent.querySelector(".graph"))?.light({ active, waiting });
}

class GraphView {
  #opened = new Set();
  #lit = { active: [], waiting: [] };
  #frame = html("div", { class: "frame", tabindex: 0, onpointermove: pan });

  constructor(level, label) {
    Object.assign(this, { level, label });
    const close = button(say("close"), () => dialog.close(), { class: "quiet" });
    const onclose = () => this.node.prepend(this.#frame);
    // Escape would also close the drawer that holds this.
    const onkeydown = (event) => event.stopPropagation();
    const dialog = html(
      "dialog",
      { "aria-label": label, onclose, onkeydown },
      html("header", {}, html("h2", {}, label), close),
    );
    const enlarge = () => {
      dialog.append(this.#frame);
      dialog.showModal();
    };
    this.node = html(
      "div",
      { class: "graph" },
      this.#frame,
      button(say("enlarge"), enlarge, { class: "quiet" }),
      dialog,
    );
    this.#draw();
    // Also when the frame first shows, which in a drawer may be in the middle of a run.
    new ResizeObserver(() => this.#follow()).observe(this.#frame);
  }

  light(lit) {
    if (JSON.stringify(lit) === JSON.stringify(this.#lit)) return;
    this.#lit = lit;
    this.#paint();
    this.#follow();
  }

  #draw() {
    this.#frame.replaceChildren(
      drawPicture(this.level, this.label, this.#opened, (id) => this.#toggle(id)),
    );
    this.#paint();
  }

  #paint() {
    for (const node of this.#frame.querySelectorAll("[data-node]")) {
      const id = node.dataset.node;
      for (const [state, ids] of Object.entries(this.#lit)) {
        node.classList.toggle(
          state,
          ids.some((each) => `${each}:`.startsWith(`${id}:`)),
        );
      }
    }
  }

  #toggle(id) {
    if (!this.#opened.delete(id)) this.#opened.add(id);
    this.#draw();
    const node = this.#frame.querySelector(`[data-node="${CSS.escape(id)}"]`);
    node.querySelector(".heading").focus({ preventScroll: true });
    reveal(this.#frame, node);
  }

  /** Keeps the innermost node that is lit in view, or else the start. */
  #follow() {
    const find = (selector) => this.#frame.querySelector(selector);
    const node = find(".active:not(:has(.active))") ?? find(".waiting:not(:has(.waiting))");
    if (node || !this.#frame.scrollTop) reveal(this.#frame, node ?? find(".node"));
  }
}

/** Scrolls the frame alone: `scrollIntoView` would also move what the user reads beside it. */
function reveal(frame, node) {
  if (!node) return;
  const [outer, inner] = [frame, node].map((each) => each.getBoundingClientRect());
  if (inner.left < outer.left || inner.right > outer.right) {
    frame.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
  }
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    frame.scrollTop += inner.top - outer.top - Math.max((outer.height - inner.height) / 2, 0);
  }
}

function pan({ currentTarget, target, pointerType, buttons, movementX, movementY }) {
  // The frame itself is the target while its scroll bar is dragged.
  if (pointerType !== "mouse" || buttons !== 1 || target === currentTarget) return;
  currentTarget.scrollBy(-movementX, -movementY);
}

// Changes elements in place, since a selection ends with the nodes that it is in.

/** Makes `node` look like `wanted`. One with `data-whole` has listeners or state of its own. */
export function morph(node, wanted) {
  if (node.nodeName !== wanted.nodeName || node.dataset?.whole !== wanted.dataset?.whole) {
    node.replaceWith(wanted);
  } else if (node instanceof Text) {
    if (wanted.data === node.data) return;
    if (wanted.data.startsWith(node.data)) node.appendData(wanted.data.slice(node.length));
    else node.data = wanted.data;
  } else if (node instanceof MathMLElement) {
    if (!node.isEqualNode(wanted)) node.replaceWith(wanted);
  } else if (!node.dataset.whole) {
    for (const name of node.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) === value) continue;
      // The page's policy forbids setting this one as an attribute.
      if (name === "style") node.style.cssText = value;
      else node.setAttribute(name, value);
    }
    const [old, next] = [[...node.childNodes], [...wanted.childNodes]];
    next.forEach((child, index) => (old[index] ? morph(old[index], child) : node.append(child)));
    for (const child of old.slice(next.length)) child.remove();
  }
}

/** Where `change` moves selected words into other nodes, as a closing `**` does, selects them again. */
export function keepingSelection(root, change) {
  const selection = getSelection();
  const range = selection.rangeCount > 0 && selection.getRangeAt(0);
  if (!range || range.collapsed || !root.contains(range.commonAncestorContainer)) return change();
  const words = range.toString();
  const before = new Range();
  before.setStart(root, 0);
  before.setEnd(range.startContainer, range.startOffset);
  const offset = before.toString().length;
  change();
  if (range.toString() === words) return;
  // Signs only ever vanish, so the words stand where they did or earlier.
  const start = root.textContent.lastIndexOf(words, offset);
  if (start < 0) return;
  selection.setBaseAndExtent(...placeOf(root, start), ...placeOf(root, start + words.length));
}

function placeOf(root, offset) {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode() && offset > texts.currentNode.length) offset -= texts.currentNode.length;
  return [texts.currentNode, offset];
}

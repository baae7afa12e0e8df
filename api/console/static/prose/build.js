// Builds the server's tree. Every tag and attribute comes from the lists here, never from the text.

import { copyButton } from "../chat/copy.js";
import { html, link } from "../dom.js";
import { citation } from "../sources.js";
import { say } from "../strings.js";

const setOf = (names) => new Set(names.trim().split(/\s+/));

const TAGS = setOf("p blockquote ul ol li hr thead tbody tr em strong s code sub sup");
const MATH_TAGS = setOf(`
  math mrow mi mn mo mtext mspace mfrac msqrt mroot msub msup msubsup munder mover munderover
  mmultiscripts mprescripts mtable mtr mtd mpadded mphantom menclose mstyle`);
const MATH_ATTRIBUTES = setOf(`
  display displaystyle scriptlevel mathvariant form stretchy symmetric largeop movablelimits
  lspace rspace minsize maxsize accent accentunder linethickness width height depth voffset
  notation columnspan`);
const MATH_STYLES = /^(text-align|justify-items|width|math-shift|(padding|border|margin)(-\w+)?)$/;
const CELL_EMS = 9;
// The page's own headings come first.
const HEADINGS = { h1: "h3", h2: "h4", h3: "h5", h4: "h6", h5: "h6", h6: "h6" };

export function buildPiece(piece, options) {
  if (typeof piece === "string") return piece;
  if (piece.tag === "math") return formula(piece);
  const children = piece.children.map((child) => buildPiece(child, options));
  const node = buildElement(piece, children, options);
  node.normalize();
  return node;
}

function buildElement({ tag, attributes }, children, options) {
  if (tag === "a" || tag === "img") return target(tag === "img", attributes, children, options);
  if (tag === "cite") return citation(children[0], attributes.numbers.split(" "), options.sources);
  if (tag === "mark") return doubted(html("mark", {}, children));
  if (tag === "pre") return codeBlock(attributes.language, children);
  if (tag === "table")
    return html("div", { class: "wide", tabindex: 0 }, html("table", {}, children));
  if (tag === "th" || tag === "td")
    return cell(html(tag, { "data-align": attributes.align }, children));
  const name = HEADINGS[tag] ?? (TAGS.has(tag) ? tag : "span");
  return html(name, { value: attributes.value, "data-task": attributes.task }, children);
}

function doubted(node) {
  node.setAttribute("class", "unsupported");
  node.setAttribute("title", say("unsupportedHint"));
  return node;
}

/** Chinese may wrap anywhere, so a narrow screen would squeeze a column to one character. */
function cell(node) {
  const ems = (line) => (line.length + line.replace(/[\0-\u2e7f]/g, "").length) / 2;
  const longest = Math.max(...node.textContent.split("\n", 20).map(ems));
  node.style.minWidth = `${Math.min(longest, CELL_EMS)}em`;
  return node;
}

function codeBlock(language, children) {
  const code = html("pre", { tabindex: 0 }, children);
  // The block may have grown by the time of the click.
  const copy = copyButton(say("copyCode"), () => copy.closest(".code").lastChild.textContent);
  copy.dataset.whole = say("copyCode");
  return html("div", { class: "code" }, html("header", { "data-language": language }, copy), code);
}

/** An image from the web is only linked, as loading it would tell its host what the address holds. */
function target(isImage, attributes, children, { files = [], fileView }) {
  const { href, title } = attributes;
  const isOnTheWeb = /^https?:\/\//i.test(href);
  const path = !isOnTheWeb && fileView && writtenFile(href, files);
  if (path) {
    const label = html("span", {}, children).textContent || path;
    return html(
      "span",
      { "data-whole": `${isImage} ${path} ${label}` },
      fileView(path, { label, isImage }),
    );
  }
  const label = children.length ? children : href;
  if (!isOnTheWeb) {
    const isSaid = html("span", {}, children).textContent === href.replace(/^mailto:/, "");
    return html("span", { title }, label, children.length > 0 && href && !isSaid && ` (${href})`);
  }
  const node = link(href, label);
  if (title) node.title = `${title}\n${href}`;
  return "unsupported" in attributes ? doubted(node) : node;
}

/** Models write a file's path with `./`, `sandbox:/`, the workspace's own path or escapes. */
export function writtenFile(href, files) {
  const escaped = (path) => encodeURI(path.toWellFormed());
  const names = (path) => [path, escaped(path), path.replaceAll(" ", "%20")];
  const matches = files.filter((path) =>
    names(path).some((name) => `/${href}`.endsWith(`/${name}`)),
  );
  return matches.sort((a, b) => b.length - a.length)[0];
}

function formula(piece) {
  const isDisplay = piece.attributes.display === "block";
  return html("span", { class: isDisplay ? "formula wide" : "formula" }, mathElement(piece));
}

function mathElement(piece) {
  if (typeof piece === "string") return piece;
  const { tag, attributes, children } = piece;
  // Inside a formula's text, anything else is a change of font.
  const node = MATH_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/1998/Math/MathML", tag)
    : html(["b", "i"].includes(tag) ? tag : "span", {});
  for (const [name, value] of Object.entries(attributes)) {
    if (MATH_ATTRIBUTES.has(name)) node.setAttribute(name, value);
  }
  // The page's policy forbids the `style` attribute, but not its properties.
  for (const [name, value] of (attributes.style ?? "").split(";").map((rule) => rule.split(":"))) {
    if (MATH_STYLES.test(name)) node.style.setProperty(name, value);
  }
  node.append(...children.map(mathElement));
  return "unsupported" in attributes || tag === "mark" ? doubted(node) : node;
}

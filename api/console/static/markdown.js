// Parses the Markdown that models write into a tree of strings and `{tag, children, ...}` nodes.
// HTML is not Markdown here: it stays text. So do the asterisks of `2*3*4` and `2**10`.

const MAX_DEPTH = 8;

const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})/;
const LANGUAGE = /^[\w+#.-]*$/;
const HEADING = /^ {0,3}(#{1,6})[ \t]+(?=\S)/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(?=\S)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const TABLE_RULE = /^(:?)-+(:?)$/;

export function parseMarkdown(text) {
  return parseBlocks(text.split(/\r\n?|\n/), 0);
}

// Each reader returns the block that starts at a line and the line after it, or nothing.
const FLAT_READERS = [readFence, readHeading, readRule, readTable];
const READERS = [...FLAT_READERS, readQuote, readList];

function parseBlocks(lines, depth) {
  const readers = depth < MAX_DEPTH ? READERS : FLAT_READERS;
  const blocks = [];
  let paragraph = [];
  const endParagraph = () => {
    if (paragraph.length) blocks.push({ tag: "p", children: parseInline(paragraph.join("\n")) });
    paragraph = [];
  };
  for (let at = 0; at < lines.length;) {
    const found = readers.reduce((first, read) => first ?? read(lines, at, depth), undefined);
    if (found || isBlank(lines[at])) endParagraph();
    else paragraph.push(lines[at].trim());
    if (found) blocks.push(found.block);
    at = found?.end ?? at + 1;
  }
  endParagraph();
  return blocks;
}

const isBlank = (line) => !line.trim();
const indentOf = (line) => line.match(/^ */)[0].length;
const outdent = (line, width) => line.slice(Math.min(width, indentOf(line)));

function endOf(lines, from, belongs) {
  let end = from;
  while (end < lines.length && belongs(lines[end])) end++;
  return end;
}

function readFence(lines, at) {
  const [opening, indent, fence] = lines[at].match(FENCE) ?? [];
  if (!fence) return;
  const closes = (line) => line.trim().startsWith(fence) && new Set(line.trim()).size === 1;
  const end = endOf(lines, at + 1, (line) => !closes(line));
  const code = lines.slice(at + 1, end).map((line) => outdent(line, indent.length));
  const info = lines[at].slice(opening.length).trim();
  if (!LANGUAGE.test(info)) code.unshift(info);
  return { block: { tag: "pre", children: [code.join("\n")] }, end: end + 1 };
}

function readHeading(lines, at) {
  const [opening, marks] = lines[at].match(HEADING) ?? [];
  if (!marks) return;
  // The page's own headings take the first two levels.
  const tag = `h${Math.min(marks.length + 2, 6)}`;
  return { block: { tag, children: parseInline(lines[at].slice(opening.length)) }, end: at + 1 };
}

function readRule(lines, at) {
  if (RULE.test(lines[at])) return { block: { tag: "hr", children: [] }, end: at + 1 };
}

function readQuote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  if (end === at) return;
  const inside = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return { block: { tag: "blockquote", children: parseBlocks(inside, depth + 1) }, end };
}

function readList(lines, at, depth) {
  const isNumbered = (item) => item[2] !== undefined;
  const first = lines[at].match(ITEM);
  if (!first) return;
  const children = [];
  let end = at;
  for (let item = first; item && isNumbered(item) === isNumbered(first);) {
    const [marker, indent, value] = item;
    const from = end;
    end = endOf(lines, from + 1, (line) => isBlank(line) || indentOf(line) > indent.length + 1);
    const rest = lines.slice(from + 1, end).map((line) => outdent(line, marker.length));
    const inside = parseBlocks([lines[from].slice(marker.length), ...rest], depth + 1);
    // Each item keeps the number that was written, which may be a year or a rank.
    children.push({ tag: "li", value, children: inside });
    item = lines[end]?.match(ITEM);
  }
  return { block: { tag: isNumbered(first) ? "ol" : "ul", children }, end };
}

function readTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return;
  const rules = cellsOf(lines[at + 1]).map((cell) => cell.match(TABLE_RULE));
  if (!rules.every(Boolean)) return;
  const aligns = rules.map(([, left, right]) => (right ? (left ? "center" : "right") : undefined));
  const row = (line, tag) => ({
    tag: "tr",
    children: cellsOf(line).map((cell, i) => ({
      tag,
      align: aligns[i],
      children: parseInline(cell),
    })),
  });
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const rows = [row(lines[at], "th"), ...lines.slice(at + 2, end).map((line) => row(line, "td"))];
  return { block: { tag: "table", children: rows }, end };
}

function cellsOf(line) {
  const inside = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inside.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~#|>!+.-])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>[^]*?[^`])\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]+)>/,
    /(?<bare>https?:\/\/(?:[.,;:!?_~]{0,8}(?:[\w/#%&=+@$-]|\([\w.,%-]*\)))+)/,
    /(?<marks>\*+|_+|~+)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

const EMPHASES = {
  "*": ["em"],
  _: ["em"],
  "**": ["strong"],
  __: ["strong"],
  "***": ["em", "strong"],
  "~~": ["del"],
};

function parseInline(text, inLink = false) {
  const nodes = [];
  const openers = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(at, match.index));
    at = match.index + match[0].length;
    if (match.groups.marks) pairMarks(nodes, openers, match[0], text[match.index - 1], text[at]);
    else nodes.push(readSpan(match, inLink));
  }
  nodes.push(text.slice(at));
  return nodes.filter(Boolean);
}

function readSpan({ 0: source, groups }, inLink) {
  const { escaped, code, label, target, bracketed, bare } = groups;
  if (escaped) return escaped;
  if (code) return { tag: "code", children: [code] };
  if (inLink) return source;
  const href = target ?? bracketed ?? bare;
  // An image becomes a link: loading it would tell its host what its address holds.
  return { tag: "a", href, children: label ? parseInline(label, true) : [href] };
}

function pairMarks(nodes, openers, marks, before = " ", after = " ") {
  const isProduct = /[\d)]/.test(before) && /[\d(]/.test(after);
  const isInWord = /[\w)]/.test(before) && /[\w(]/.test(after);
  const isUnderscore = marks[0] === "_";
  const canClose = /\S/.test(before) && !isProduct && !(isUnderscore && /[\p{L}\d]/u.test(after));
  const canOpen = /\S/.test(after) && !isInWord && !(isUnderscore && /[\p{L}\d]/u.test(before));
  let left = marks;
  // One run can close several, as in `**bold *and italic***`.
  while (canClose && left) {
    const same = openers.findLastIndex((opener) => opener.marks === left);
    const index = same < 0 && left === "***" ? openers.length - 1 : same;
    const opener = openers[index];
    if (!opener || !left.startsWith(opener.marks)) break;
    openers.length = index;
    const inside = nodes.splice(opener.at).slice(1).filter(Boolean);
    nodes.push(...EMPHASES[opener.marks].reduce((children, tag) => [{ tag, children }], inside));
    left = left.slice(opener.marks.length);
  }
  if (canOpen && left in EMPHASES && openers.length < MAX_DEPTH) {
    openers.push({ marks: left, at: nodes.length });
  }
  nodes.push(left);
}

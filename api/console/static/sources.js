// An answer's sources: the marks in its text, and the list under it.

import { html, link } from "./dom.js";
import { say } from "./strings.js";

const SHOWN_UNCITED = 3;

// A source that was stored before sources had numbers does not say.
const isCited = (source) => source.cited ?? true;

/** A mark such as `[1, 2]`. It stays as it was written unless the answer cites each of those. */
export function citation(written, numbers, sources = []) {
  const named = numbers.map((number) => sources.find((each) => each.number === Number(number)));
  if (!named.every((source) => source && isCited(source))) return html("span", {}, written);
  return html("span", { class: "citation" }, named.map(mark));
}

function mark({ number, title, url }) {
  const hint = [title, hostOf(url)].filter(Boolean).join(" · ");
  const label = [
    html("span", { class: "bracket" }, "["),
    String(number),
    html("span", { class: "bracket" }, "]"),
  ];
  const node = hostOf(url)
    ? link(url, label)
    : html(
        "button",
        { type: "button", "data-whole": number, onclick: () => reveal(node, number) },
        label,
      );
  node.title = hint;
  return node;
}

/** A source that is no web page is shown in the first list after its mark. */
function reveal(mark, number) {
  const isAfter = (item) => mark.compareDocumentPosition(item) & Node.DOCUMENT_POSITION_FOLLOWING;
  [...document.querySelectorAll(`.sources li[value="${number}"]`)].find(isAfter)?.focus();
}

/** The cited sources, with the others folded away. Where none is cited, the first few show. */
export function sourceList(sources, { fileView } = {}) {
  if (!sources.length) return null;
  const cited = sources.filter(isCited);
  const shown = cited.length ? cited : sources.slice(0, SHOWN_UNCITED);
  const others = sources.filter((source) => !shown.includes(source));
  const list = (some) =>
    html(
      "ol",
      {},
      some.map((source) => item(source, fileView)),
    );
  return html(
    "section",
    { class: "sources", "aria-label": say("sources") },
    list(shown),
    others.length > 0 &&
      html(
        "details",
        {},
        html("summary", {}, say("otherSources", { count: others.length })),
        list(others),
      ),
  );
}

function item({ number, title, url }, fileView) {
  const label = title || url;
  const path = fileView && url.match(/^\/files\/([^#?]+)/)?.[1];
  return html(
    "li",
    { value: number, tabindex: -1 },
    number && html("span", { class: "number" }, String(number)),
    path ? fileView(decodeURIComponent(path), { label, isImage: false }) : link(url, label),
    html("span", { class: "host" }, hostOf(url)),
  );
}

function hostOf(url) {
  return /^https?:/i.test(url) ? (URL.parse(url)?.hostname.replace(/^www\./, "") ?? "") : "";
}

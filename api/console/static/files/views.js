// A workspace file as a link, a chip or a picture. Each opens the viewer.

import { button, exact, html } from "../dom.js";
import { icon, iconButton } from "../icons.js";
import { say } from "../strings.js";
import { endingOf, isImage, nameOf, sizeWords } from "./names.js";
import { loadPicture, whenNear } from "./picture.js";
import { openFile, saveFile } from "./viewer.js";

/** For a link or an image in an answer, and for a source. */
export function fileView(path, { label, isImage: isEmbedded }) {
  if (isEmbedded && isImage(path)) return figure(path, label);
  return button([icon("file"), label], () => openFile(path), { class: "file-link", title: path });
}

export function figure(path, label) {
  const node = html("span", { class: "figure" }, html("span", { class: "blank" }));
  const show = (image) => node.replaceChildren(button(image, () => openFile(path), { title: path }));
  const fail = (error) => {
    const words = error?.status === 404 ? "fileGone" : "pictureFailed";
    const again = error && error.status !== 404 && button(say("tryAgain"), load);
    const name = nameOf(path);
    node.replaceChildren(html("span", { class: "notice" }, say(words, { name }), again));
  };
  const load = () => loadPicture(path, label, show, fail);
  whenNear(node, load);
  return node;
}

export const chipFace = (name, detail) => [
  html("span", { class: "thumb" }, icon("file")),
  html("span", { class: "name" }, html("span", {}, name), html("small", {}, detail)),
];

export const removeButton = (name, remove) =>
  // The next chip slides under the pointer, where a double click would remove it too.
  iconButton("close", say("removeFile", { name }), ({ detail }) => detail < 2 && remove());

/** With `remove` it can be taken off a message, and without, downloaded. */
export function fileChip(path, remove, size) {
  const name = exact(nameOf(path));
  const facts = [endingOf(path).toUpperCase() || say("file"), size >= 0 && sizeWords(size)];
  const [thumb, words] = chipFace(name, facts.filter(Boolean).join(" · "));
  const show = (image) => thumb.replaceChildren(image);
  if (isImage(path)) whenNear(thumb, () => loadPicture(path, "", show, () => {}));
  return html(
    "div",
    { class: "chip" },
    button([thumb, words], () => openFile(path), { title: path }),
    remove
      ? removeButton(name, remove)
      : iconButton("export", say("downloadFile", { name }), (press) => saveFile(path, press)),
  );
}

/** What came with a question. */
export function attachedItem({ paths, input }) {
  const piped = () =>
    html(
      "details",
      {},
      html("summary", {}, say("attachedInput")),
      html("pre", { class: "long", tabindex: 0 }, input),
    );
  const chips = () => paths.map((path) => fileChip(path));
  const build = () => html("div", { class: "chips attached" }, input && piped(), chips());
  return Boolean(paths.length || input) && { key: "attached", shows: [paths, input], build };
}

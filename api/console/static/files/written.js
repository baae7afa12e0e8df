// The files that the agent wrote or read, as its messages record them.

import { html } from "../dom.js";
import { writtenFile } from "../prose/build.js";
import { isQuestion, textOf } from "../state/messages.js";
import { partsOf } from "./message.js";
import { isImage, nameOf } from "./names.js";
import { figure, fileChip } from "./views.js";

const EMBEDDED = /!\[[^\]\n]*\]\(<?([^\n]*?\.\w+)>?(?: "[^"\n]*")?\)/g;

/** Another program may keep anything under these names. */
const listIn = (value) => (Array.isArray(value) ? value : []);

/** A call's result has its own files, so that a turn which was stopped has them too. */
const writtenBy = (message) =>
  listIn((message.artifact ?? message.response_metadata)?.files).filter(
    (path) => typeof path === "string",
  );

const readBy = (message) =>
  listIn((message.artifact ?? message.response_metadata)?.sources)
    .filter((source) => String(source?.url).startsWith("/files/"))
    .map((source) => String(source.title));

export function filesKnownIn(messages) {
  const named = (message) =>
    isQuestion(message) ? partsOf(message).paths : [...writtenBy(message), ...readBy(message)];
  return [...new Set(messages.flatMap(named))];
}

/** A turn's files, and the pictures among them that its answer does not show itself. */
export function writtenItem(replies) {
  const paths = [...new Set(replies.flatMap(writtenBy))];
  if (!paths.length) return null;
  const said = replies.filter((reply) => reply.type === "ai").map(textOf);
  const embedded = [...said.join("\n").matchAll(EMBEDDED)].map(([, to]) => writtenFile(to, paths));
  const pictures = paths.filter((path) => isImage(path) && !embedded.includes(path));
  const build = () =>
    html(
      "div",
      { class: "written" },
      pictures.map((path) => figure(path, nameOf(path))),
      html("div", { class: "chips" }, paths.map((path) => fileChip(path))),
    );
  return { key: "written", shows: [replies.map(writtenBy).flat(), pictures], build };
}

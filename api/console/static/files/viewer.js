// The dialog that shows a file: a picture, Markdown, a table, or else its text as it is.

import { button, byId, exact, html } from "../dom.js";
import { alertOf, explainProblem } from "../faults.js";
import { icon, iconButton } from "../icons.js";
import { prose } from "../prose.js";
import { request } from "../server.js";
import { openDialog } from "../shell/dialogs.js";
import { say } from "../strings.js";
import { endingOf, isImage, nameOf, sizeWords } from "./names.js";
import { loadPicture } from "./picture.js";
import { download, previewOf } from "./transfer.js";
import { fileView } from "./views.js";

const MOST_COLUMNS = 60;

export async function openFile(path) {
  const { body, size, fail } = frame(path);
  try {
    const preview = await previewOf(path);
    size.textContent = sizeWords(preview.size);
    body.replaceChildren(...(await contentOf(path, preview)).filter(Boolean));
  } catch (error) {
    fail(error);
  }
}

/** The viewer opens only to say why this failed. */
export async function saveFile(path, { currentTarget: pressed, detail }) {
  if (detail > 1 || pressed.ariaDisabled) return;
  pressed.ariaDisabled = "true";
  await download(path).catch((error) => frame(path).fail(error));
  pressed.ariaDisabled = null;
}

function frame(path) {
  const dialog = byId("viewer");
  const size = html("small", {});
  const body = html("div", { class: "content", tabindex: 0 }, html("p", { class: "working" }));
  const save = button([icon("export"), say("download")], (press) => saveFile(path, press));
  const close = iconButton("close", say("close"), () => dialog.close(), { autofocus: true });
  const title = html("h2", { id: "viewer-title", title: path }, exact(path));
  openDialog(dialog, html("header", {}, title, size, save, close), body);
  close.focus();
  const fail = (error) => {
    save.hidden = error.status === 404;
    const words = save.hidden ? say("fileGone", { name: nameOf(path) }) : explainProblem(error);
    body.replaceChildren(alertOf(words));
  };
  return { body, size, fail };
}

const remark = (words) => html("p", { class: "remark" }, say(words));

async function contentOf(path, { size, text, rows, is_cut: isCut }) {
  if (!size) return [remark("emptyFile")];
  const loading = (show) => loadPicture(path, nameOf(path), show, () => show(null));
  const image = isImage(path) && (await new Promise(loading));
  if (image) return [image];
  if (text === null) return [remark("noPreview")];
  if (rows?.length) {
    const isWide = rows.some((row) => row.length > MOST_COLUMNS);
    return [(isCut || isWide) && remark("previewCut"), table(rows)];
  }
  const isMarkdown = ["md", "markdown"].includes(endingOf(path));
  return [isCut && remark("previewCut"), isMarkdown ? await page(path, text) : html("pre", {}, text)];
}

/** Its links and images may name any file, and do so from its own folder. */
async function page(path, text) {
  const folder = path.slice(0, -nameOf(path).length);
  const listed = text.includes("](") ? await request("GET", "files") : [];
  const files = new Map(listed.map((file) => [file.path, file.path]));
  for (const { path: other } of listed) {
    if (other.startsWith(folder)) files.set(other.slice(folder.length), other);
  }
  const view = (name, options) => fileView(files.get(name), options);
  return prose(text, { files: [...files.keys()], fileView: view });
}

function table(rows) {
  const width = Math.min(Math.max(...rows.map((row) => row.length)), MOST_COLUMNS);
  const line = (tag) => (row) =>
    html("tr", {}, Array.from({ length: width }, (_, column) => html(tag, {}, row[column])));
  const [head, ...rest] = rows;
  return html("table", {}, html("thead", {}, line("th")(head)), html("tbody", {}, rest.map(line("td"))));
}

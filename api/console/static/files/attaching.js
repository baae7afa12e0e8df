// Attaching files by button, drop or paste, and their chips in the composer.

import { button, byId, group, html, reconcile, setText } from "../dom.js";
import { explainProblem } from "../faults.js";
import { icon } from "../icons.js";
import { say } from "../strings.js";
import { Unfit } from "./attachments.js";
import { pastedName, sizeWords } from "./names.js";
import { chipFace, fileChip, removeButton } from "./views.js";

export function watchAttaching(session) {
  const add = (files, naming = (file) => file.name) => {
    for (const file of files) session.conversation.draft.attachments.add(file, naming(file));
    byId("question").focus();
  };
  byId("attach").append(icon("attach"));
  byId("attach").onclick = () => byId("chooser").click();
  byId("chooser").onchange = ({ target }) => {
    add(target.files);
    target.value = "";
  };
  document.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // A spreadsheet or a word processor offers a picture of the copied text as well.
    const isText = types.includes("text/plain") && types.includes("text/html");
    const isElsewhere = event.target.closest("input, textarea:not(#question)");
    if (!files.length || isText || isElsewhere || !canAttach()) return;
    event.preventDefault();
    add(files, pastedName);
  });
  watchDrops(add);
}

const canAttach = () => byId("composer").checkVisibility() && !document.querySelector(":modal");

/** Anywhere on the page, since a file that is dropped beside the target would replace the page. */
function watchDrops(add) {
  let depth = 0;
  const on = (name, act) =>
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      act(event.dataTransfer);
      if (depth > 0 && canAttach()) byId("composer").dataset.drop = say("dropHere");
      else delete byId("composer").dataset.drop;
    });
  on("dragenter", () => (depth += 1));
  on("dragleave", () => (depth = Math.max(depth - 1, 0)));
  on("dragover", (dragged) => (dragged.dropEffect = canAttach() ? "copy" : "none"));
  on("drop", ({ files }) => {
    depth = 0;
    if (canAttach()) add(files);
  });
}

export function drawAttachments(attachments) {
  const { all, isWaiting } = attachments;
  const failed = all.filter(({ problem }) => problem);
  const others = all.filter(({ problem }) => !problem);
  const hint = isWaiting && say(failed.length ? "heldByFailure" : "heldByUpload");
  const chips = () => others.map((each) => chipItem(attachments, each));
  const shows = others.map(({ id, path, share }) => [id, path, share]);
  reconcile(byId("attachments"), [
    hint && { key: "hint", shows: hint, build: () => html("p", { role: "status" }, hint) },
    ...failed.map((each) => failureItem(attachments, each)),
    others.length > 0 && group("chips", shows, () => html("div", { class: "chips" }), chips),
  ]);
}

function remover(attachments, id) {
  return () => {
    attachments.remove(id);
    byId("question").focus();
  };
}

function chipItem(attachments, { id, name, path, size, share }) {
  const remove = remover(attachments, id);
  if (path) return { key: `${id} ${path}`, build: () => fileChip(path, remove, size) };
  const build = () =>
    html(
      "div",
      { class: "chip" },
      html("div", {}, chipFace(name, " ")),
      removeButton(name, remove),
      html("progress", { "aria-label": say("uploading", { name }) }),
    );
  const update = (node) => {
    node.querySelector("progress").value = share;
    setText(node.querySelector("small"), `${Math.floor(100 * share)}% · ${sizeWords(size)}`);
  };
  return { key: id, shows: share, build, update };
}

function failureItem(attachments, { id, name, problem }) {
  const isUnfit = problem instanceof Unfit;
  const mayPass = !isUnfit && ![413, 422].includes(problem.status);
  const build = () =>
    html(
      "div",
      { class: "notice error", role: "alert" },
      html(
        "div",
        {},
        html("strong", {}, name),
        isUnfit ? html("p", {}, say(problem.words, problem.values)) : explainProblem(problem),
      ),
      mayPass && button(say("tryAgain"), () => attachments.retry(id)),
      removeButton(name, remover(attachments, id)),
    );
  return { key: id, shows: [problem.status, problem.message], build };
}

// The user's notes and schedules, to see and to delete.

import { byId, html, reconcile } from "../dom.js";
import { problemItem } from "../faults.js";
import { iconButton } from "../icons.js";
import { request } from "../server.js";
import { askPerson, openDialog } from "../shell/dialogs.js";
import { closeDrawers } from "../shell/drawers.js";
import { Loaded } from "../side/loaded.js";
import { LOCAL_USER } from "../state/graphs.js";
import { say } from "../strings.js";
import { isCron, momentWords, whenWords } from "./timing.js";

const QUOTED_CHARS = 120;

/** Loaded while the dialog is closed too, for the marks in the list of threads. */
export const schedules = new Loaded();
const notes = new Loaded();

const SCHEDULES = {
  name: "schedules",
  words: { about: "aboutSchedules", none: "noSchedules", confirm: "deleteSchedule" },
  loaded: schedules,
  pathOf: (id) => `schedules/${encodeURIComponent(id)}`,
  textOf: (schedule) => schedule.task,
  factsOf: scheduleFacts,
};
const NOTES = {
  name: "notes",
  words: { about: "aboutNotes", none: "noNotes", confirm: "deleteNote" },
  loaded: notes,
  pathOf: (id) => `memory/${encodeURIComponent(id)}?user=${LOCAL_USER}`,
  textOf: (note) => note.text,
  factsOf: (note) => [html("time", { datetime: note.created_at }, momentWords(note.created_at))],
};

/** Why the last deletion failed. */
let problem = null;

export function watchPersonal(redraw) {
  schedules.onChange = notes.onChange = redraw;
  byId("open-personal").onclick = () => {
    closeDrawers();
    problem = null;
    const close = iconButton("close", say("close"), () => byId("personal").close());
    const header = html("header", {}, html("h2", {}, say("personal")), close);
    openDialog(byId("personal"), header, html("div", { id: "personal-rows" }));
    for (const loaded of [schedules, notes]) loaded.expire();
  };
}

export function drawPersonal({ list, contacts, fault }) {
  const { open } = byId("personal");
  // Each check of the server makes a new list of threads, and these are read again with it.
  const want = (loaded, path) => loaded.want(path, list.threads, () => request("GET", path));
  if (open || (contacts && !fault)) want(schedules, "schedules");
  if (!open) return;
  want(notes, `memory?user=${LOCAL_USER}`);
  const sections = [SCHEDULES, NOTES].flatMap(sectionItems);
  reconcile(byId("personal-rows"), [problemItem("problem", problem), ...sections]);
}

function sectionItems(section) {
  const { name, words, loaded } = section;
  const remark = loaded.data ? say(loaded.data.length ? words.about : words.none) : "";
  const heading = () => html("hgroup", {}, html("h3", {}, say(name)), html("p", {}, remark));
  return [
    { key: name, shows: remark, build: heading },
    problemItem(`${name} fault`, loaded.fault),
    ...(loaded.data ?? []).map((entry) => rowItem(section, entry)),
  ];
}

function rowItem(section, entry) {
  const text = section.textOf(entry);
  const quoted = text.length > QUOTED_CHARS ? `${text.slice(0, QUOTED_CHARS)}…` : text;
  const confirm = () => {
    const question = { title: say("delete"), body: say(section.words.confirm, { text: quoted }) };
    askPerson({ ...question, yes: say("delete"), isGrave: true }, () => remove(section, entry));
  };
  const build = () =>
    html(
      "article",
      { class: section.name },
      html("p", {}, text),
      html("small", {}, section.factsOf(entry)),
      iconButton("delete", say("deleteNamed", { text: quoted }), confirm),
    );
  return { key: `${section.name} ${entry.id}`, shows: [entry, isDue(entry)], build };
}

async function remove({ pathOf, loaded }, { id }) {
  problem = null;
  await request("DELETE", pathOf(id)).catch((error) => (problem = error.status !== 404 && error));
  loaded.expire();
}

const isDue = ({ next_at: next }) => Date.parse(next) < Date.now();

function scheduleFacts(schedule) {
  const { when, timezone: zone, next_at: next, thread_id: threadId } = schedule;
  const words = isCron(when) ? whenWords(when) : say("once");
  const isForeign = isCron(when) && zone !== Intl.DateTimeFormat().resolvedOptions().timeZone;
  const time = say(isDue(schedule) ? "overdue" : "nextTime", { time: momentWords(next) });
  const toThread = { href: `#${encodeURIComponent(threadId)}`, onclick: () => byId("personal").close() };
  return [
    html("span", {}, isForeign ? say("inZone", { words, zone }) : words),
    html("time", { datetime: next }, time),
    html("a", toThread, say("openThread")),
  ];
}

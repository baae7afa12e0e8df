// The list of threads under their dates, or what a search found.

import { button, byId, html, reconcile } from "../dom.js";
import { problemItem } from "../faults.js";
import { icon, iconButton } from "../icons.js";
import { schedules } from "../personal/dialog.js";
import { askPerson, showMenu } from "../shell/dialogs.js";
import { closeDrawers } from "../shell/drawers.js";
import { say } from "../strings.js";
import { exportThread } from "./export.js";

const TYPING_MILLISECONDS = 200;
const DAY_MILLISECONDS = 86_400_000;

let drawnFrom = [];

export function watchThreads(session) {
  let timer = null;
  byId("search").oninput = ({ target }) => {
    clearTimeout(timer);
    const search = () => session.act(() => session.list.search(target.value.trim()));
    timer = setTimeout(search, TYPING_MILLISECONDS);
  };
}

export function drawThreads(session) {
  const { list, conversation, fault, problem } = session;
  const refusal = !fault?.isAway && fault;
  reconcile(byId("list-problem"), [problemItem("problem", problem || refusal)]);
  // The list may be long, and is asked to draw with every token of an answer.
  const language = document.documentElement.lang;
  const from = [list.threads, list.found, schedules.data, conversation.threadId, language];
  if (from.every((part, index) => part === drawnFrom[index])) return;
  drawnFrom = from;
  reconcile(byId("threads"), list.found ? foundItems(session) : datedItems(session));
}

function foundItems(session) {
  const { found } = session.list;
  const none = { key: "none", build: () => html("li", { class: "period" }, say("noneFound")) };
  return found.length ? found.map((thread) => threadItem(session, thread)) : [none];
}

function datedItems(session) {
  const { threads, hasMore } = session.list;
  const months = new Intl.DateTimeFormat(document.documentElement.lang, {
    year: "numeric",
    month: "long",
  });
  const periods = Map.groupBy(threads, (thread) => periodOf(new Date(thread.updated_at), months));
  const items = [...periods].flatMap(([period, some]) => [
    { key: `period/${period}`, build: () => html("li", { class: "period" }, period) },
    ...some.map((thread) => threadItem(session, thread)),
  ]);
  return [...items, hasMore && { key: "/more", shows: threads.length, build: () => more(session) }];
}

function daysAgo(date) {
  const midnight = (moment) => new Date(moment).setHours(0, 0, 0, 0);
  return Math.round((midnight(Date.now()) - midnight(date)) / DAY_MILLISECONDS);
}

function periodOf(date, months) {
  const days = daysAgo(date);
  if (days < 2) return say(days < 1 ? "today" : "yesterday");
  return days < 8 ? say("lastWeek") : months.format(date);
}

/** Presses itself when it is scrolled into view. */
function more(session) {
  const load = () => session.act(() => session.list.loadMore());
  const row = html("li", { class: "more" }, button(say("more"), load, { class: "quiet" }));
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.at(-1).isIntersecting) return;
    watcher.disconnect();
    load();
  });
  watcher.observe(row);
  return row;
}

function threadItem(session, { thread_id: id, title: given, status, updated_at: time, passage }) {
  const title = given || say("untitled");
  const isCurrent = id === session.conversation.threadId;
  const date = new Date(time);
  const isToday = daysAgo(date) < 1;
  const isScheduled = Boolean(schedules.data?.some((schedule) => schedule.thread_id === id));
  const build = () => {
    const state = { class: `dot ${status}`, role: "img", "aria-label": say(`thread.${status}`) };
    const href = `#${encodeURIComponent(id)}`;
    const openMenu = ({ currentTarget }) => showMenu(currentTarget, choices(session, id, title));
    return html(
      "li",
      { class: "thread" },
      html(
        "a",
        { href, title, "aria-current": isCurrent && "page", onclick: closeDrawers },
        status !== "idle" && html("span", state),
        isScheduled && scheduleMark(),
        title,
        passage && html("small", {}, passage),
      ),
      html("time", { datetime: time }, (isToday ? format("clock") : format("day")).format(date)),
      iconButton("more", say("actionsFor", { title }), openMenu),
    );
  };
  return { key: id, shows: [title, status, isCurrent, time, isToday, passage, isScheduled], build };
}

function scheduleMark() {
  const named = { role: "img", "aria-label": say("hasSchedule"), title: say("hasSchedule") };
  return html("span", { class: "scheduled", ...named }, icon("clock"));
}

const FORMS = {
  clock: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { month: "short", day: "numeric" },
};
const format = (name) => new Intl.DateTimeFormat(document.documentElement.lang, FORMS[name]);

function choices(session, id, title) {
  const save = (form) => () => session.act(() => exportThread(session.conversation, id, title, form));
  const rename = () => {
    const body = html("input", { value: title, required: true, "aria-label": say("title") });
    const act = () => session.act(() => session.rename(id, body.value.trim() || title));
    askPerson({ title: say("rename"), body, yes: say("save") }, act);
    body.select();
  };
  const remove = () => {
    const question = { title: say("delete"), body: say("confirmDelete", { title }) };
    const act = () => session.act(() => session.remove(id));
    askPerson({ ...question, yes: say("delete"), isGrave: true }, act);
  };
  return [
    ["edit", say("rename"), rename],
    ["export", say("exportAs", { form: "Markdown" }), save("md")],
    ["export", say("exportAs", { form: "JSON" }), save("json")],
    ["delete", say("delete"), remove],
  ];
}

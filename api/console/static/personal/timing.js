// When a schedule runs, in the page's language.

import { say } from "../strings.js";

const WEEKDAYS = /^[0-7](-[0-7])?(,[0-7](-[0-7])?)*$/;

const language = () => document.documentElement.lang;
const isNumber = (field) => /^\d+$/.test(field);

/** A schedule's `when` is a cron expression, or else a time in ISO 8601. */
export const isCron = (when) => when.includes(" ");

export function whenWords(when) {
  if (!isCron(when)) return momentWords(when);
  return commonCronWords(when) ?? say("byCron", { cron: when });
}

/** In the browser's time zone. */
export function momentWords(moment) {
  const date = new Date(moment);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString(language(), { year, month: "short", day: "numeric", weekday: "short" });
  return `${day} ${date.toLocaleTimeString(language(), { timeStyle: "short", hourCycle: "h23" })}`;
}

export function delayWords({ hours, minutes, seconds }) {
  const lengths = { day: Math.floor(hours / 24), hour: hours % 24, minute: +minutes, second: +seconds };
  const words = ([unit, count]) =>
    count.toLocaleString(language(), { style: "unit", unit, unitDisplay: "long" });
  return Object.entries(lengths).filter(([, count]) => count).map(words).join(" ");
}

/** Null for any shape whose meaning is not certain at a glance. */
function commonCronWords(cron) {
  const [minute, hour, day, month, weekday] = cron.split(" ");
  if (month !== "*") return null;
  if ([hour, day, weekday].every((field) => field === "*")) return hourlyWords(minute);
  if (!isNumber(minute) || !hour.split(",").every(isNumber)) return null;
  const clock = (each) => `${each.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  const time = hour.split(",").map(clock).join(say("dayComma"));
  if (weekday === "*" && day === "*") return say("daily", { time });
  if (weekday === "*" && isNumber(day)) return say("monthly", { day, time });
  if (day !== "*" || !WEEKDAYS.test(weekday)) return null;
  return say("weekly", { days: weekday.split(",").map(dayWords).join(say("dayComma")), time });
}

function hourlyWords(minute) {
  if (isNumber(minute)) return say("hourly", { minute });
  const count = minute === "*" ? 1 : Number(minute.match(/^\*\/(\d+)$/)?.[1]);
  // Any other step starts afresh on the hour, so its gaps are uneven.
  if (60 % count !== 0) return null;
  return count === 1 ? say("everyMinute") : say("everyMinutes", { count });
}

function dayWords(range) {
  // 2023 began on a Sunday, which is day 0.
  const name = (day) => new Date(2023, 0, 1 + Number(day)).toLocaleDateString(language(), { weekday: "short" });
  const [first, last] = range.split("-").map(name);
  return last ? say("dayRange", { first, last }) : first;
}

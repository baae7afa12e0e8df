// A tool call: one line that opens to show its arguments and its result.

import { exact, html } from "../dom.js";
import { spell, textOf } from "../state/messages.js";
import { say } from "../strings.js";

const PREVIEW_CHARS = 200;
const SHORT_LINES = 4;

export function argumentList(args) {
  const rows = Object.entries(args).map(([name, value]) => {
    const text = spell(value);
    const lines = text.split("\n").length;
    // A long value scrolls, and its reader must know that there is more.
    const isLong = lines > SHORT_LINES || text.length > PREVIEW_CHARS;
    const size = isLong && ` · ${say("size", { lines, characters: text.length })}`;
    const shown = html("pre", { class: isLong && "long", tabindex: isLong && 0 }, exact(text));
    return [html("dt", {}, exact(name), size), html("dd", {}, shown)];
  });
  return html("dl", {}, rows);
}

function statusOf(result) {
  if (result.status !== "error") return "done";
  return ["declined", "refused", "stopped"].find((flag) => result.artifact?.[flag]) ?? "failed";
}

/** `open` is the status of a call that has no result. */
export function callCard(call, result, open) {
  const args = result?.artifact?.args ?? call.args ?? {};
  const status = result ? statusOf(result) : open;
  const preview = Object.values(args).map(spell).join(", ").slice(0, PREVIEW_CHARS);
  return html(
    "details",
    { class: `call ${status}` },
    html(
      "summary",
      {},
      html("span", { class: "mark", role: "img", "aria-label": say(status) }),
      html("code", {}, exact(call.name)),
      html("span", { class: "preview" }, exact(preview)),
      html("span", { class: "time" }, status === "done" ? duration(result) : say(status)),
    ),
    argumentList(args),
    result &&
      html("h3", {}, say("result"), status === "failed" && ` (${duration(result) || say(status)})`),
    result && html("pre", { class: "result", tabindex: 0 }, exact(indented(textOf(result)))),
  );
}

function duration({ artifact }) {
  const seconds = artifact?.seconds;
  if (typeof seconds !== "number") return "";
  return seconds < 1 ? `${Math.max(1, Math.round(seconds * 1000))} ms` : `${seconds.toFixed(1)} s`;
}

function indented(text) {
  try {
    const value = JSON.parse(text);
    // Parsing rounds long numbers, so the text is laid out only when nothing was lost.
    const squeeze = (json) => json.replace(/\s|\.0\b/g, "");
    return squeeze(JSON.stringify(value)) === squeeze(text) ? spell(value) : text;
  } catch {
    return text;
  }
}

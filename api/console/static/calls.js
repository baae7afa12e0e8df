// A tool call: one line that opens to show its arguments and its result.

import { exact, html } from "./dom.js";
import { spell, textOf } from "./messages.js";
import { say } from "./strings.js";

const PREVIEW_CHARS = 200;

export function argumentList(args) {
  const rows = Object.entries(args).map(([name, value]) => [
    html("dt", {}, exact(name)),
    html("dd", {}, html("pre", {}, exact(spell(value)))),
  ]);
  return html("dl", {}, rows);
}

export function callCard(call, result, isRunning) {
  const args = result?.artifact?.args ?? call.args ?? {};
  const open = isRunning ? "running" : "waiting";
  const status = result ? (result.status === "error" ? "failed" : "done") : open;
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

// A reply's words, and the outcome that a turn's last reply keeps.

import { html, link } from "../dom.js";
import { prose } from "../prose.js";
import { textOf } from "../state/messages.js";
import { say } from "../strings.js";

/** Another program may keep anything in a message's metadata. */
function outcomeOf({ response_metadata: notes }) {
  return notes?.usage && notes.stop_reason && Array.isArray(notes.unsupported) ? notes : null;
}

export function answerItem(key, message) {
  const text = textOf(message);
  const { sources = [], unsupported = [] } = outcomeOf(message) ?? {};
  const build = () => prose(text, { sources, unsupported });
  return text.trim() && { key, shows: [text, sources, unsupported], build };
}

export function outcomeItem(key, message) {
  if (!outcomeOf(message)) return null;
  const { sources = [], unsupported, stop_reason: reason } = outcomeOf(message);
  const warn = (text) => html("p", { class: "warning" }, text);
  const source = ({ title, url }) => html("li", {}, link(url, title || url));
  const build = () =>
    html(
      "footer",
      { class: "outcome" },
      reason !== "answered" && warn(say(`stop.${reason}`)),
      unsupported.length > 0 &&
        warn(say("unsupported", { figures: unsupported.join(say("comma")) })),
      sources.length > 0 &&
        html("ol", { class: "sources", "aria-label": say("sources") }, sources.map(source)),
    );
  return { key, shows: [sources, unsupported, reason], build };
}

export function usageOf(message) {
  const outcome = outcomeOf(message);
  const answered = outcome?.stop_reason === "answered" && `${say("answered")} · `;
  return outcome && html("p", { class: "usage" }, answered, say("usage", outcome.usage));
}

// A reply's words, and the outcome that a turn's last reply keeps.

import { html } from "../dom.js";
import { prose, updateProse } from "../prose.js";
import { sourceList } from "../sources.js";
import { textOf } from "../state/messages.js";
import { say } from "../strings.js";

/** Another program may keep anything in a message's metadata. */
function outcomeOf({ response_metadata: notes }) {
  return notes?.usage && notes.stop_reason && Array.isArray(notes.unsupported) ? notes : null;
}

export function answerItem(key, message) {
  const text = textOf(message);
  const { sources, unsupported, files } = outcomeOf(message) ?? {};
  const options = { sources, unsupported, files };
  const update = (node) => updateProse(node, text, options);
  return text.trim() && { key, shows: [text, options], build: () => prose(text, options), update };
}

export function outcomeItem(key, message) {
  if (!outcomeOf(message)) return null;
  const { sources = [], unsupported, stop_reason: reason } = outcomeOf(message);
  const warn = (text) => html("p", { class: "warning" }, text);
  const build = () =>
    html(
      "footer",
      { class: "outcome" },
      reason !== "answered" && warn(say(`stop.${reason}`)),
      unsupported.length > 0 &&
        warn(say("unsupported", { figures: unsupported.join(say("comma")) })),
      sourceList(sources),
    );
  return { key, shows: [sources, unsupported, reason], build };
}

export function usageOf(message) {
  const outcome = outcomeOf(message);
  const answered = outcome?.stop_reason === "answered" && `${say("answered")} · `;
  return outcome && html("p", { class: "usage" }, answered, say("usage", outcome.usage));
}

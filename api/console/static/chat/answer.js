// A reply's words, and the outcome that a turn's last reply keeps.

import { html } from "../dom.js";
import { fileView } from "../files/views.js";
import { filesKnownIn } from "../files/written.js";
import { prose, updateProse } from "../prose.js";
import { sourceList } from "../sources.js";
import { textOf } from "../state/messages.js";
import { say } from "../strings.js";

/** Another program may keep anything in a message's metadata. */
function outcomeOf({ response_metadata: notes }) {
  return notes?.usage && notes.stop_reason && Array.isArray(notes.unsupported) ? notes : null;
}

export function answerItem(key, message, conversation) {
  const text = textOf(message);
  const { sources, unsupported } = outcomeOf(message) ?? {};
  // An answer may link to a file of any turn. Most have no link, and need no look through those.
  const files = text.includes("](") ? filesKnownIn(conversation.messages) : [];
  const options = { sources, unsupported, files, fileView };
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
      sourceList(sources, { fileView }),
    );
  return { key, shows: [sources, unsupported, reason], build };
}

export function usageOf(message) {
  const outcome = outcomeOf(message);
  const answered = outcome?.stop_reason === "answered" && `${say("answered")} · `;
  return outcome && html("p", { class: "usage" }, answered, say("usage", outcome.usage));
}

// A user's message in parts: their `words`, the `paths` of attached files, and any piped `input`.

import { FILES_START, INPUT_END, INPUT_START } from "../input-marks.js";
import { textOf } from "../state/messages.js";

/** The text that `stepwell ask --file` would send. */
export function messageOf({ words, paths, input }) {
  const names = [...new Set(paths)].map((path) => JSON.stringify(path)).join(", ");
  const data = [input, names && FILES_START + names].filter(Boolean).join("\n\n");
  return data ? INPUT_START + data + INPUT_END + words : words;
}

export function partsOf(message) {
  const text = textOf(message);
  const end = text.startsWith(INPUT_START) ? text.lastIndexOf(INPUT_END) : -1;
  if (end < 0) return { words: text, paths: [], input: "" };
  const data = text.slice(INPUT_START.length, end);
  const lastLine = data.lastIndexOf("\n") + 1;
  const paths = pathsIn(data.slice(lastLine));
  const input = paths.length ? data.slice(0, lastLine).replace(/\n\n?$/, "") : data;
  return { words: text.slice(end + INPUT_END.length), paths, input };
}

function pathsIn(line) {
  try {
    const paths = line.startsWith(FILES_START) ? JSON.parse(`[${line.slice(FILES_START.length)}]`) : [];
    return paths.every((path) => typeof path === "string") ? paths : [];
  } catch {
    return [];
  }
}

export function titleOf(message) {
  const { words, paths } = partsOf(message);
  return words || paths.join(", ");
}

// What a person typed, read as a value, or refused with the place and the reason.

import { parseAsWritten } from "../json.js";
import { say } from "../strings.js";

/** The message is a sentence for the person. */
export class BadValue extends Error {
  constructor(place, sentence, detail = "") {
    super(place ? say("inField", { place, sentence }) : sentence);
    Object.assign(this, { place, detail });
  }
}

export function readJson(text, place = "") {
  try {
    return parseAsWritten(text.trimEnd());
  } catch ({ message }) {
    const [, line, column] = message.match(/line (\d+) column (\d+)/) ?? [];
    throw new BadValue(place, say(line ? "notJsonAt" : "notJson", { line, column }), message);
  }
}

export function readNumber(typed, isWhole, place) {
  // An input method may give full-width digits.
  const text = typed.normalize("NFKC").trim();
  if (/^[+-]?\d+$/.test(text)) return parseAsWritten(String(BigInt(text)));
  const isDecimal = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(+text);
  if (isDecimal && (!isWhole || Number.isSafeInteger(+text))) return +text;
  throw new BadValue(place, say(isWhole ? "needsInteger" : "needsNumber"));
}

// What a person gives a thread's runs beside a message: other input, and the context.

import { kindOf } from "../json.js";
import { say } from "../strings.js";
import { formsOf } from "./shapes.js";
import { Sheet } from "./sheet.js";
import { BadValue } from "./typed.js";

const ROLES = { human: "user", ai: "assistant" };

export class Inputs {
  #kept;

  /** A new thread's graph can still be changed, so each graph has sheets of its own. */
  constructor(kept, graphId, schemas) {
    this.#kept = kept;
    this.forms = formsOf(schemas);
    const sheet = (name) =>
      this.forms[name] && new Sheet(kept, `${name} ${graphId}`, this.forms[name]);
    [this.input, this.others, this.context] = ["input", "others", "context"].map(sheet);
  }

  /** Whether the thread shows as a chat, and not as a form with the steps of its runs. */
  get isChat() {
    return this.forms.isChat && !this.#kept.get("isForm");
  }

  /** The input for a run that is started with chat messages. */
  around({ messages, ...carried }) {
    const plain = ({ type, ...rest }) =>
      ROLES[type] ? { role: ROLES[type], ...rest } : { type, ...rest };
    const sent = this.forms.takesMessages ? messages : messages.map(plain);
    return { ...carried, ...readObject(this.others, "otherInput"), messages: sent };
  }

  readContext() {
    return readObject(this.context, "context");
  }
}

function readObject(sheet, title) {
  const value = sheet?.read() ?? {};
  if (kindOf(value) !== "object") throw new BadValue(say(title), say("needsObject"));
  return value;
}

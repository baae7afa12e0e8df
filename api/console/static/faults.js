// What a person is told of a fault, in their language as far as the server gave a code for it.

import { BadValue } from "./debugger/typed.js";
import { html } from "./dom.js";
import { NoWayBack } from "./state/conversation.js";
import { say } from "./strings.js";
import { translate } from "./wordings.js";

// These are raised with a whole sentence. Any other's message may mean little without its name.
const WORDED_ERRORS = ["ModelError", "SettingsError", "InputError"];
const STATUSES = [401, 403, 404, 409, 413, 422, 429, 503];

const lines = (sentence, detail) =>
  html("div", {}, html("p", {}, sentence), detail && html("p", { class: "detail" }, detail));

/** A request that failed. */
export function explainProblem(error) {
  if (error instanceof NoWayBack) return lines(say("noWayBack"));
  if (error instanceof BadValue) return lines(error.message, error.detail);
  if (error.status === 0) return lines(say("notReached"));
  const name = STATUSES.includes(error.status) ? `status.${error.status}` : "status.other";
  return lines(say(name), error.status !== 401 && error.message);
}

/** A run that failed. */
export function explainFailure({ error, message, wording }) {
  if (wording) return lines(translate(wording) ?? message);
  const isWorded = WORDED_ERRORS.includes(error);
  return lines(say("runFailed"), isWorded ? message : [error, message].filter(Boolean).join(": "));
}

export const alertOf = (...children) =>
  html("div", { class: "notice error", role: "alert" }, children);

export function problemItem(key, error) {
  const shows = [error?.status, error?.message];
  return error && { key, shows, build: () => alertOf(explainProblem(error)) };
}

// The card for an interrupt from a graph of the user's own, which may ask anything.

import { complain, complaintIn, sheetView, switchOf } from "../debugger/fields.js";
import { shapeOf } from "../debugger/shapes.js";
import { Sheet } from "../debugger/sheet.js";
import { tree } from "../debugger/tree.js";
import { BadValue, readJson } from "../debugger/typed.js";
import { exact, html } from "../dom.js";
import { kindOf } from "../json.js";
import { say } from "../strings.js";
import { isSending } from "./composer.js";
import { form, remembered } from "./forms.js";

/** `asker` names the node, and `inner` is what its subgraph holds and the thread does not yet. */
export function interruptCard({ value, response_schema: schema, asker, inner }, memo) {
  const { promise: decided, resolve } = Promise.withResolvers();
  const { fields, read } = schema ? shapedReply(schema, memo) : freeReply(memo);
  const submit = (sent) => {
    try {
      const reply = read();
      sent.replaceWith(
        html("div", { class: "replied" }, html("small", {}, say("reply")), tree(reply)),
      );
      resolve(reply);
    } catch (error) {
      complain(sent, error);
    }
  };
  const hasInner = Object.keys(inner).length > 0;
  const node = html(
    "section",
    { class: "approval interrupt" },
    html("h3", {}, html("code", {}, exact(asker)), " ", say("asks")),
    typeof value === "string" ? html("p", { class: "asking" }, exact(value)) : tree(value),
    hasInner && html("div", { class: "inner" }, html("small", {}, say("inSubgraph")), tree(inner)),
    form(fields, say("send"), submit),
  );
  return { decided, node };
}

function shapedReply(schema, memo) {
  const sheet = new Sheet(memo, "sheet", shapeOf(schema));
  const read = () => {
    const reply = sheet.read();
    if (reply === undefined && sheet.shape.kind !== "object")
      throw new BadValue("", say("needsReply"));
    return reply === undefined ? {} : reply;
  };
  return { fields: sheetView(sheet, say("reply")), read };
}

/** Until the person chooses, what looks like JSON is JSON: the text "false" would count as a yes. */
function freeReply(memo) {
  const box = remembered(html("textarea", { rows: 1, "aria-label": say("reply") }), memo, "reply");
  const mode = () => memo.get("mode") ?? (looksLikeJson(box.value) ? "json" : "text");
  const read = () => {
    // An empty text is a reply too, but only from somebody who has chosen text.
    if (!box.value.trim() && memo.get("mode") !== "text") throw new BadValue("", say("needsReply"));
    return mode() === "json" ? readJson(box.value) : box.value;
  };
  // The text node stays, as any new node makes the card's buttons rest.
  const verdict = new Text();
  const judge = () => {
    modes.querySelector(`[value=${mode()}]`).checked = true;
    verdict.data = verdictOn(read);
  };
  const modes = switchOf(["text", "json"], mode(), (chosen) => {
    memo.set("mode", chosen);
    judge();
  });
  box.addEventListener("input", judge);
  box.onkeydown = (event) => {
    const isUnfinished = mode() === "json" && !verdict.data && /^\s*[[{]/.test(box.value);
    if (!isSending(event) || isUnfinished) return;
    event.preventDefault();
    if (!event.repeat) box.form.requestSubmit();
  };
  judge();
  const fields = html(
    "div",
    { class: "sheet" },
    html("header", {}, html("h3", {}, say("reply")), modes),
    box,
  );
  fields.append(html("p", { class: "verdict" }, verdict), complaintIn(fields));
  return { fields, read };
}

function looksLikeJson(text) {
  return /^\s*(\{|\[\s*["{[])/.test(text) || verdictOn(() => readJson(text)) !== "";
}

function verdictOn(read) {
  try {
    return say("sentAs", { kind: say(`kind.${kindOf(read())}`) });
  } catch {
    return "";
  }
}

// The card on which a call is approved, edited or rejected.

import { button, exact, html } from "../dom.js";
import { spell } from "../state/messages.js";
import { say } from "../strings.js";
import { translate } from "../wordings.js";
import { argumentList } from "./calls.js";
import { actions, form, remembered } from "./forms.js";

export function approvalCard(request, memo) {
  const { id, name, args } = request;
  const { promise: decided, resolve } = Promise.withResolvers();
  const decide = (decision) => {
    const outcome = html("p", {}, say(`chose.${decision.type}`));
    body.replaceChildren(argumentList(decision.args ?? args), outcome);
    resolve({ id, ...decision });
  };
  const turnTo = (view) => () => {
    memo.set("view", view);
    body.replaceChildren(...views[view]());
    body.querySelector("textarea, input, button").focus();
  };
  const choices = () => [
    button(say("approve"), () => decide({ type: "approve" }), { class: "primary" }),
    button(say("edit"), turnTo("edit")),
    button(say("reject"), turnTo("reject")),
  ];
  const views = {
    choose: () => [argumentList(args), actions(choices())],
    edit: () => [editForm(args, memo, decide, turnTo("choose"))],
    reject: () => [argumentList(args), rejectForm(memo, decide, turnTo("choose"))],
  };
  const body = html("div", {}, views[memo.get("view") ?? "choose"]());
  const title = html("h3", {}, say("allow"), " ", html("code", {}, exact(name)));
  return { decided, node: html("section", { class: "approval" }, title, impact(request), body) };
}

function impact({ description, wording, repeats }) {
  const [english, ...changes] = (description || "").split("\n");
  const translated = translate(wording);
  const isAlsoRepeat = repeats && wording?.code !== "repeats";
  const again = isAlsoRepeat ? translate({ code: "repeats" }) : "";
  const words = translated ? translated + again : english;
  return [
    words && html("p", { class: "warning" }, exact(words)),
    changes.length > 0 && html("pre", { class: "diff", tabindex: 0 }, changes.map(diffLine)),
  ];
}

function diffLine(line) {
  const kind = { "-": "gone", "+": "added", "@": "place" }[line[0]];
  return html("span", { class: kind }, exact(line));
}

function editForm(args, memo, decide, back) {
  const fields = Object.entries(args).map(([name, value]) => {
    const input = html("textarea", { spellcheck: "false" }, spell(value));
    input.addEventListener("input", () => input.setCustomValidity(""));
    // A text area rewrites line ends, so a field that was not touched keeps its old value.
    const untouched = input.value;
    return { name, value, untouched, input: remembered(input, memo, `field ${name}`) };
  });
  const read = ({ name, value, input, untouched }) => {
    if (input.value === untouched) return [name, value];
    try {
      return [name, typeof value === "string" ? input.value : JSON.parse(input.value)];
    } catch {
      input.setCustomValidity(say("needsJson"));
      return [name, value];
    }
  };
  const submit = (form) => {
    const edited = Object.fromEntries(fields.map(read));
    if (form.reportValidity()) decide({ type: "edit", args: edited });
  };
  const labels = fields.map(({ name, input }) => html("label", {}, exact(name), input));
  return form(labels, say("runEdited"), submit, back);
}

function rejectForm(memo, decide, back) {
  const input = remembered(html("input", {}), memo, "reason");
  const submit = () => decide({ type: "reject", message: input.value.trim() });
  return form(html("label", {}, say("reason"), input), say("reject"), submit, back);
}

// The form for a paused run. The run goes on once every question in it has an answer.

import { argumentList } from "./calls.js";
import { button, exact, html } from "./dom.js";
import { spell } from "./messages.js";
import { say } from "./strings.js";

export function approvalForm(interrupts, resume) {
  const decided = (card) => card.decided;
  const groups = interrupts.map(({ id, value }) => {
    const requests = value?.action_requests;
    const cards = requests ? requests.map(requestCard) : [questionCard(value)];
    const answers = Promise.all(cards.map(decided));
    const reply = answers.then((decisions) => [id, requests ? { decisions } : decisions[0]]);
    const error = value?.error && html("p", { class: "error" }, spell(value.error));
    return { reply, nodes: [error, cards.map((card) => card.node)] };
  });
  Promise.all(groups.map((group) => group.reply)).then((all) => resume(Object.fromEntries(all)));
  return html(
    "div",
    { class: "approvals" },
    groups.map((group) => group.nodes),
  );
}

function requestCard({ id, name, args, description }) {
  const body = html("div", {});
  const show = (...nodes) => {
    body.replaceChildren(...nodes);
    body.querySelector("textarea, input, button")?.focus();
  };
  const decided = new Promise((resolve) => {
    const decide = (decision) => {
      show(argumentList(decision.args ?? args), html("p", {}, say(`chose.${decision.type}`)));
      resolve({ id, ...decision });
    };
    const back = () => show(choices());
    const choices = () =>
      html(
        "div",
        {},
        argumentList(args),
        actions(
          button(say("approve"), () => decide({ type: "approve" }), { class: "primary" }),
          button(say("edit"), () => show(editForm(args, decide, back))),
          button(say("reject"), () => show(argumentList(args), rejectForm(decide, back))),
        ),
      );
    body.append(choices());
  });
  const title = html("h3", {}, say("allow"), " ", html("code", {}, exact(name)));
  const [words, ...changes] = (description || "").split("\n");
  const warning = words && html("p", { class: "warning" }, exact(words));
  const diff = changes.length > 0 && html("pre", { class: "diff" }, changes.map(diffLine));
  return { decided, node: html("section", { class: "approval" }, title, warning, diff, body) };
}

function diffLine(line) {
  return html("span", { class: { "-": "gone", "+": "added" }[line[0]] }, exact(line), "\n");
}

function editForm(args, decide, back) {
  const fields = Object.entries(args).map(([name, value]) => {
    const input = html("textarea", { spellcheck: "false" }, spell(value));
    input.addEventListener("input", () => input.setCustomValidity(""));
    // A text area rewrites line ends, so a field that was not touched keeps its old value.
    return { name, value, input, untouched: input.value };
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

function rejectForm(decide, back) {
  const input = html("input", {});
  const submit = () => decide({ type: "reject", message: input.value.trim() });
  return form(html("label", {}, say("reason"), input), say("reject"), submit, back);
}

/** An interrupt from a graph of the user's own, which may ask anything. */
function questionCard(value) {
  const node = html("section", { class: "approval" }, html("pre", {}, exact(spell(value))));
  const decided = new Promise((resolve) => {
    const input = html("input", { required: true });
    const submit = (sent) => {
      sent.replaceWith(html("p", {}, input.value));
      resolve(input.value);
    };
    node.append(form(html("label", {}, say("reply"), input), say("send"), submit));
  });
  return { decided, node };
}

function form(fields, label, submit, back) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target);
  };
  const cancel = back && button(say("cancel"), back);
  return html(
    "form",
    { onsubmit },
    fields,
    actions(html("button", { class: "primary" }, label), cancel),
  );
}

const actions = (...buttons) => html("div", { class: "actions" }, buttons);

// The card for an interrupt from a graph of the user's own, which may ask anything.

import { exact, html } from "../dom.js";
import { spell } from "../state/messages.js";
import { say } from "../strings.js";
import { form, remembered } from "./forms.js";

export function interruptCard(value, memo) {
  const node = html("section", { class: "approval" }, html("pre", {}, exact(spell(value))));
  const decided = new Promise((resolve) => {
    const input = remembered(html("input", { required: true }), memo, "reply");
    const submit = (sent) => {
      sent.replaceWith(html("p", {}, input.value));
      resolve(input.value);
    };
    node.append(form(html("label", {}, say("reply"), input), say("send"), submit));
  });
  return { decided, node };
}

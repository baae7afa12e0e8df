// The form from which any graph is run, and what a chat's graph takes beside a message.

import { button, byId, html, reconcile } from "../dom.js";
import { icon } from "../icons.js";
import { Loaded } from "../side/loaded.js";
import { say } from "../strings.js";
import { complain, sheetView } from "./fields.js";
import { traced } from "./trace.js";

const schemas = new Loaded();
let shown = null;

export function watchLauncher(session, redraw) {
  schemas.onChange = traced.onChange = redraw;
  byId("view").append(icon("form"));
  byId("view").onclick = () => {
    const { conversation } = session;
    conversation.keep("isForm", !conversation.kept.get("isForm"));
  };
}

export function drawLauncher({ conversation, graphs, contacts }) {
  const { inputs, graphId } = conversation;
  schemas.want(graphId, contacts, async () => graphId && graphs.loadSchemas(graphId));
  const isChat = inputs?.isChat ?? true;
  // A field writes to the draft of the conversation that it was built for.
  if (conversation !== shown) reconcile(byId("launcher"), []);
  shown = conversation;
  byId("composer").hidden = !isChat;
  const view = { hidden: !inputs?.forms.isChat, ariaPressed: !isChat, title: say("formView") };
  Object.assign(byId("view"), view);
  const shows = [graphId, inputs?.forms, conversation.refills];
  const build = () => (isChat ? besideChat(conversation) : runForm(conversation));
  const isWanted = inputs && (!isChat || extrasOf(inputs).length > 0);
  reconcile(byId("launcher"), [isWanted && { key: isChat, shows, build }]);
  for (const node of byId("launcher").querySelectorAll("footer button")) {
    if (node.type === "submit") node.disabled = conversation.isBusy;
    else node.hidden = !conversation.isBusy;
  }
}

const needs = (sheet) => Boolean(sheet?.shape.fields?.some((field) => field.isRequired));

/** A context that the graph can do without is set in the form, so as to keep a plain chat plain. */
function extrasOf({ others, context }) {
  const showsContext = needs(context) || context.isTouched;
  return [others && [others, "otherInput"], showsContext && [context, "context"]].filter(Boolean);
}

function fold(sheet, title, open) {
  const names = (sheet.shape.fields ?? []).map(({ name }) => name).join(", ");
  const summary = html("summary", {}, say(title), html("small", {}, names));
  return html("details", { class: "extra", open }, summary, sheetView(sheet, say(title)));
}

function besideChat({ inputs, threadId }) {
  const extra = ([sheet, title]) => {
    const isWaiting = sheet === inputs.others && sheet.isTouched;
    return fold(sheet, title, isWaiting || (!threadId && needs(sheet)));
  };
  return html("div", { class: "beside" }, extrasOf(inputs).map(extra));
}

function runForm(conversation) {
  const { input, context } = conversation.inputs;
  const parts = [sheetView(input, say("input")), fold(context, "context", needs(context))];
  const onsubmit = (event) => {
    event.preventDefault();
    const read = [() => input.read(), () => conversation.inputs.readContext()];
    for (const [at, part] of parts.entries()) {
      try {
        read[at]();
      } catch (error) {
        if (part.matches("details")) part.open = true;
        return complain(part, error);
      }
    }
    conversation.runForm();
  };
  const onkeydown = (event) => {
    const isShortcut = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (isShortcut && !event.repeat) onsubmit(event);
  };
  // A quick run is over before the second click of two, which would run the emptied form.
  const onclick = (event) => event.detail > 1 && event.preventDefault();
  const footer = html(
    "footer",
    {},
    html("small", {}, say("emptyFields")),
    button(say("stop"), () => conversation.stop()),
    html("button", { class: "primary", title: "Ctrl+Enter", onclick }, say("run")),
  );
  return html("form", { class: "run-form", onsubmit, onkeydown }, html("div", {}, parts), footer);
}

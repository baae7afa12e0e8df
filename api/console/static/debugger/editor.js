// Edits the state at a checkpoint, key by key. That forks, unless its branch ends there.

import { button, exact, html } from "../dom.js";
import { isSame } from "../json.js";
import { closeDrawers } from "../shell/drawers.js";
import { say } from "../strings.js";
import { fieldIn } from "./drafts.js";
import { complain, complaintIn } from "./fields.js";
import { openTrail } from "./opened.js";
import { nodeList } from "./tasks.js";
import { glance } from "./tree.js";
import { BadValue, readJson } from "./typed.js";

const SHORT_CHARS = 400;

/** What has been typed at a checkpoint, `{texts, node}`, if it is being edited. */
export const revisionAt = ({ kept }, id) => kept.get(`revision ${id}`);
export const setRevision = (conversation, id, revision) =>
  conversation.keep(`revision ${id}`, revision);

/** `keys` are the state's, with those that have no value yet. */
export function editorView(conversation, state, { keys, nodes, branches }) {
  const { checkpoint_id: id, values } = state;
  const revision = () => revisionAt(conversation, id);
  const revise = (change) => conversation.kept.set(`revision ${id}`, { ...revision(), ...change });
  const field = (key) => {
    const write = (text) => revise({ texts: { ...revision().texts, [key]: text } });
    return keyEditor(key, fieldIn(values, key), fieldIn(revision().texts, key), write);
  };
  const fork = async (runsOn) => {
    const inert = (is) => (form.lastChild.inert = is);
    try {
      inert(true);
      await conversation.fork(id, changedIn(revision().texts, values), revision().node, runsOn);
      setRevision(conversation, id, null);
      openTrail(
        conversation,
        conversation.isBusy ? [] : [{ id: conversation.mirror.branches.latest }],
      );
      if (conversation.isBusy) closeDrawers();
    } catch (error) {
      complain(form, error);
    }
    inert(false);
  };
  const form = html("div", { class: "editor" });
  const isLast = branches.endOf(id) === id;
  const actions = [
    button(say(isLast ? "saveAndRun" : "forkAndRun"), () => fork(true), { class: "primary" }),
    button(say(isLast ? "saveOnly" : "forkOnly"), () => fork(false)),
    button(say("cancel"), () => setRevision(conversation, id, null), { class: "quiet" }),
  ];
  form.append(
    html("p", { class: "none" }, say(isLast ? "editLastHelp" : "editHelp")),
    ...[...new Set([...Object.keys(values), ...keys])].map(field),
    nodeChoice(state.next, nodes, revision().node, (node) => revise({ node })),
    complaintIn(form),
    html("div", { class: "actions" }, actions),
  );
  return form;
}

function keyEditor(key, value, typed, write) {
  const text = typed ?? JSON.stringify(value, null, 2) ?? "";
  const summary = html(
    "summary",
    {},
    html("code", {}, exact(key)),
    html("small", {}, value === undefined ? say("unset") : glance(value)),
  );
  // A long text takes a while to lay out, so it waits until it is asked for.
  const unfold = () => {
    if (!node.open || node.children.length > 1) return;
    const attributes = { class: "code", spellcheck: "false", "aria-label": key, "data-place": key };
    const box = html("textarea", { ...attributes, oninput: () => write(box.value) });
    box.value = text;
    node.append(box);
  };
  const open = typed !== undefined || (value !== undefined && text.length <= SHORT_CHARS);
  const node = html("details", { open, ontoggle: unfold }, summary);
  unfold();
  return node;
}

function nodeChoice(next, nodes, chosen, choose) {
  const same = next.length ? say("noNode", { nodes: nodeList(next) }) : say("noNodeAtEnd");
  const option = (node) => html("option", { value: node }, say("asNode", { node }));
  const select = html("select", {}, html("option", { value: "" }, same), nodes.map(option));
  select.value = chosen ?? "";
  select.onchange = () => choose(select.value);
  return html("label", {}, say("writtenAs"), select);
}

/** Only the keys that differ are sent, so that the others stay exactly as they are. */
function changedIn(texts, values) {
  const isUnset = ([key, text]) => !text.trim() && !Object.hasOwn(values, key);
  const isChanged = ([key, value]) => !Object.hasOwn(values, key) || !isSame(value, values[key]);
  const typed = Object.entries(texts ?? {}).filter((entry) => !isUnset(entry));
  const changed = typed.map(([key, text]) => [key, readJson(text, key)]).filter(isChanged);
  if (!changed.length) throw new BadValue("", say("nothingEdited"));
  return Object.fromEntries(changed);
}

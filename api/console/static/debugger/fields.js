// Draws a sheet: its fields, or its JSON.

import { button, exact, html } from "../dom.js";
import { explainProblem } from "../faults.js";
import { iconButton } from "../icons.js";
import { spell } from "../state/messages.js";
import { say } from "../strings.js";
import { fieldIn, itemsIn, placeOf, textIn } from "./drafts.js";

let switches = 0;

/** Buttons of which one is pressed. `choices` are names of strings. */
export function switchOf(choices, chosen, choose) {
  const name = `switch-${(switches += 1)}`;
  const radio = (value) => {
    // Not `onchange`: a press on the one that is on already is a choice too.
    const onclick = () => choose(value);
    const input = html("input", { type: "radio", name, value, checked: value === chosen, onclick });
    return html("label", {}, input, say(value));
  };
  return html("div", { class: "switch", role: "radiogroup" }, choices.map(radio));
}

/** A place for what is wrong, which `complain` fills and any typing in `around` empties. */
export function complaintIn(around) {
  const node = html("div", { class: "complaint", role: "alert" });
  around.addEventListener("input", () => node.firstChild && node.replaceChildren());
  return node;
}

export function complain(around, error) {
  const complaint = [...around.querySelectorAll(".complaint")].at(-1);
  complaint.replaceChildren(explainProblem(error));
  const field = around.querySelector(`[data-place="${CSS.escape(error.place ?? " ")}"]`);
  for (let fold = field; (fold = fold?.parentNode.closest("details"));) fold.open = true;
  field?.focus();
  complaint.scrollIntoView({ block: "nearest" });
}

export function sheetView(sheet, title) {
  const node = html("div", { class: "sheet" });
  const complaint = complaintIn(node);
  const body = html("div", {});
  const draw = () => {
    const slot = { get: () => sheet.draft, set: (draft) => (sheet.draft = draft) };
    body.replaceChildren(control(sheet.shown, slot, "", title));
  };
  const turn = (view) => {
    try {
      sheet.turn(view === "json");
      draw();
    } catch (error) {
      views.querySelector(":not(:checked)[name]").checked = true;
      complain(node, error);
    }
  };
  const views = switchOf(["fields", "json"], sheet.isJson ? "json" : "fields", turn);
  draw();
  node.append(html("header", {}, html("h3", {}, title), sheet.hasFields && views), body, complaint);
  return node;
}

/** A slot has `get()` and `set(draft)`. */
function control(shape, slot, place, title = place) {
  if (shape.kind === "object") return objectControl(shape, slot, place);
  if (shape.kind === "list") return listControl(shape, slot, place);
  const input = shape.kind === "choice" ? select(shape) : box(shape);
  input.ariaLabel = title;
  input.dataset.place = place;
  input.value = textIn(slot.get());
  input.addEventListener("input", () => slot.set(input.value));
  return input;
}

const fallbackOf = ({ fallback }) =>
  fallback == null ? "" : typeof fallback === "string" ? fallback : JSON.stringify(fallback);

function select(shape) {
  const option = (choice) =>
    html("option", { value: JSON.stringify(choice) }, exact(spell(choice)));
  const none = shape.fallback == null ? "" : say("byDefault", { value: fallbackOf(shape) });
  return html("select", {}, html("option", { value: "" }, none), shape.choices.map(option));
}

function box(shape) {
  const placeholder = fallbackOf(shape).slice(0, 100) || (shape.kind === "json" && "JSON");
  const attributes = { placeholder, spellcheck: "false", autocomplete: "off" };
  if (shape.format === "password") return html("input", { ...attributes, type: "password" });
  if (["integer", "number"].includes(shape.kind)) return html("input", attributes);
  return html("textarea", { ...attributes, rows: 1, class: shape.kind === "json" && "code" });
}

function objectControl({ fields }, slot, place) {
  // Every key of a TypedDict counts as required, even one that the graph is there to fill.
  const tellsRequired = fields.some((field) => !field.isRequired);
  const row = (field) => {
    const inner = {
      get: () => fieldIn(slot.get(), field.name),
      set: (draft) => slot.set({ ...(slot.get() || {}), [field.name]: draft }),
    };
    const notes = [
      field.format ?? say(`kind.${field.kind}`),
      tellsRequired && field.isRequired && say("required"),
    ];
    const name = [
      html("code", {}, exact(field.name)),
      html("small", {}, notes.filter(Boolean).join(" · ")),
    ];
    const about = field.description && html("p", { class: "about" }, field.description);
    const input = control(field, inner, placeOf(place, field.name));
    if (field.kind !== "object")
      return html("div", { class: "field" }, html("p", {}, name), html("div", {}, input, about));
    const open = field.isRequired || Boolean(inner.get());
    return html("details", { class: "nested", open }, html("summary", {}, name), about, input);
  };
  return html("div", { class: "fields" }, fields.map(row));
}

function listControl(shape, slot, place) {
  const node = html("div", { class: "items" });
  const items = () => itemsIn(slot.get());
  const change = (drafts, focused) => {
    slot.set(drafts);
    draw();
    node.children[focused ?? drafts.length]
      .querySelector("input, textarea, select, button")
      .focus();
  };
  const row = (_, at) => {
    const inner = { get: () => items()[at], set: (draft) => slot.set(items().with(at, draft)) };
    const remove = () => change(items().toSpliced(at, 1));
    const label = say("removeItem", { place: placeOf(place, at) });
    return html(
      "div",
      {},
      control(shape.item, inner, placeOf(place, at)),
      iconButton("delete", label, remove),
    );
  };
  const add = () => change([...items(), ""], items().length);
  const draw = () => {
    const adder = button(say("addItem"), add, {
      class: "quiet",
      "aria-label": say("addTo", { place }),
    });
    const fallback = !items().length && shape.fallback?.length > 0;
    const note = fallback && html("small", {}, say("byDefault", { value: fallbackOf(shape) }));
    node.replaceChildren(...items().map(row), html("p", {}, adder, note));
  };
  draw();
  return node;
}

// A JSON schema, cut down to what a form can ask for. Whatever is left over is asked for as JSON.
//
// A shape has a `kind`: `text`, `integer`, `number`, `choice` (with `choices`), `object` (with
// `fields`), `list` (with `item`), `message` or `json`.

import { kindOf } from "../json.js";

// Also ends a schema that refers to itself.
const DEEPEST = 5;
const PLAIN_KINDS = { string: "text", integer: "integer", number: "number" };

export function shapeOf(given, root = given, depth = 0) {
  const { schema, isNullable } = unwrap(given, root);
  const { description, format, default: fallback } = schema;
  return { description, format, fallback, isNullable, ...kindFor(schema, root, depth) };
}

function kindFor(schema, root, depth) {
  const inner = (part) => shapeOf(part, root, depth + 1);
  const choices = choicesIn(schema, root);
  if (choices) return { kind: "choice", choices };
  if (Object.hasOwn(PLAIN_KINDS, schema.type)) return { kind: PLAIN_KINDS[schema.type] };
  if (depth >= DEEPEST) return { kind: "json" };
  if (schema.type === "array" && schema.items && !schema.prefixItems) {
    const item = inner(schema.items);
    if (item.kind !== "json") return { kind: "list", item };
  }
  const fields = Object.entries(schema.properties ?? {}).map(([name, part]) => ({
    ...inner(part),
    name,
    isRequired: Boolean(schema.required?.includes(name)),
  }));
  return fields.length ? { kind: "object", fields } : { kind: "json", type: schema.type };
}

/** Follows references, and looks through "this or null". What stands outside has the last word. */
function unwrap(given, root) {
  let schema = kindOf(given) === "object" ? given : {};
  let isNullable = false;
  for (let hops = 0; hops < DEEPEST; hops++) {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    const listed = Array.isArray(own.type) && own.type.map((type) => ({ type }));
    const all = anyOf ?? oneOf ?? allOf ?? (listed || []);
    const ways = all.filter((way) => way.type !== "null");
    isNullable ||= ways.length < all.length;
    if (!$ref && ways.length !== 1) break;
    if (listed) delete own.type;
    schema = { ...($ref ? lookUp($ref, root) : ways[0]), ...own };
  }
  return { schema, isNullable };
}

function lookUp(reference, root) {
  const names = reference.split("/").slice(1);
  return names.reduce((part, name) => part?.[name.replace("~1", "/").replace("~0", "~")], root);
}

function choicesIn(schema, root) {
  const own = (part) => {
    if (part.type === "boolean" && !("const" in part)) return [true, false];
    return "const" in part ? [part.const] : part.enum;
  };
  const ways = (schema.anyOf ?? schema.oneOf ?? []).filter((way) => way.type !== "null");
  const each = ways.map((way) => own(unwrap(way, root).schema));
  return own(schema) ?? (each.length && each.every(Boolean) ? each.flat() : null);
}

const known = new WeakMap();
const UNKNOWN = {
  isChat: true,
  takesMessages: true,
  input: { kind: "json" },
  context: { kind: "json" },
};

/** What a graph asks for. `others` is its input without the messages, if anything is left. */
export function formsOf(schemas) {
  // Pydantic cannot describe every input, and the state is then the best guess.
  const schema = schemas?.input_schema ?? schemas?.state_schema;
  if (!schema) return UNKNOWN;
  if (!known.has(schemas)) known.set(schemas, workOut(schema, schemas));
  return known.get(schemas);
}

function workOut(schema, { context_schema: context, output_schema: output }) {
  const input = shapeOf(schema);
  const messages = input.fields?.find(({ name }) => name === "messages");
  const isChat = ["list", "json"].includes(messages?.kind) && messages.type !== "object";
  const others = isChat ? input.fields.filter((field) => field !== messages) : [];
  const forms = {
    isChat,
    // A graph that does not name LangChain's classes may read its messages as plain dicts.
    takesMessages: ["BaseMessage", "HumanMessage"].some((name) => schema.$defs?.[name]),
    input,
    others: others.length ? { kind: "object", fields: others } : null,
    context: shapeOf(context),
    outputKeys: output && shapeOf(output).fields?.map(({ name }) => name),
  };
  if (isChat) messages.kind = "message";
  return forms;
}

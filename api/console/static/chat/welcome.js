// What an empty thread shows: questions to try, or how to set up a model.

import { button, html } from "../dom.js";
import { say } from "../strings.js";

const WAYS = {
  deepseek: "DEEPSEEK_API_KEY=sk-...",
  embedded: 'pip install ".[local]"',
  server: "STEPWELL_MODEL_URL=http://localhost:11434/v1\nSTEPWELL_MODEL=qwen3",
};

// What each graph that Stepwell's own builders make has in its output, whatever its name.
const OUTCOME = ["stop_reason", "unsupported"];

/** Another graph has a model and tools of its own, of which the page can promise nothing. */
export function welcomeItem(model, { graphId, inputs }, suggest) {
  const isOurs = OUTCOME.every((key) => inputs?.forms.outputKeys?.includes(key));
  const build = () => {
    if (!isOurs) return invitation(inputs && graphId);
    return model?.ready === false ? setUp(model) : greeting(model, graphId, suggest);
  };
  return { key: "welcome", shows: [model, graphId, Boolean(inputs), isOurs], build };
}

function invitation(graphId) {
  const hint = graphId && html("p", {}, say("ownGraph", { name: graphId }));
  return html("section", { class: "welcome" }, html("h3", {}, say("greeting")), hint);
}

function greeting(model, graphId, suggest) {
  const topics = { agent: ["weather", "file", "fish"], fishbase: ["fish"], research: ["compare"] };
  const examples = (Object.hasOwn(topics, graphId) ? topics[graphId] : []).map((topic) =>
    say(`try.${topic}`),
  );
  return html(
    "section",
    { class: "welcome" },
    html("h3", {}, say("greeting")),
    html("p", {}, say("promise")),
    examples.map((example) => button(example, () => suggest(example))),
    model?.name && html("p", { class: "usage" }, say("model", { name: model.name })),
  );
}

function setUp({ problem }) {
  const way = ([name, lines]) =>
    html("li", {}, html("p", {}, say(`setUp.${name}`)), html("pre", {}, lines));
  return html(
    "section",
    { class: "welcome" },
    html("h3", {}, say("noModel")),
    html("p", {}, say("setUp")),
    html("ol", {}, Object.entries(WAYS).map(way)),
    html("p", { class: "usage" }, problem),
  );
}

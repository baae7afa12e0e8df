// What an empty thread shows: questions to try, or how to set up a model.

import { button, html } from "../dom.js";
import { say } from "../strings.js";

const WAYS = {
  deepseek: "DEEPSEEK_API_KEY=sk-...",
  embedded: 'pip install ".[local]"',
  server: "STEPWELL_MODEL_URL=http://localhost:11434/v1\nSTEPWELL_MODEL=qwen3",
};

export function welcomeItem(model, graphId, suggest) {
  const build = () => (model?.ready === false ? setUp(model) : greeting(model, graphId, suggest));
  return { key: "welcome", shows: [model, graphId], build };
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

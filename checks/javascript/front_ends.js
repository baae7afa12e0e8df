// Three libraries that front ends are built on, each behind the same small interface.
import { setTimeout } from "node:timers/promises";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;

const { createElement } = await import("react");
const { createRoot } = await import("react-dom/client");
const { useStream } = await import("@langchain/react");
const { useStream: useOlderStream } = await import("@langchain/langgraph-sdk/react");
const { LangGraphAgent } = await import("@ag-ui/langgraph");

const textOf = ({ content = "" }) =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");

/** Renders a hook, and reports what a page would show each time that it renders. */
function render(useHook, { apiUrl, graph, threadId, show }, options, commands) {
  let stream;
  function Chat() {
    stream = useHook({ apiUrl, assistantId: graph, threadId, ...options });
    show({
      texts: stream.messages.filter((m) => ["human", "ai"].includes(m.type)).map(textOf),
      question: stream.interrupt?.value,
      isBusy: stream.isLoading || stream.isThreadLoading,
      error: stream.error,
    });
    return null;
  }
  const root = createRoot(document.createElement("div"));
  root.render(createElement(Chat));
  return {
    say: (content) => stream.submit({ messages: [{ type: "human", content }] }),
    answer: (resume) => commands.answer(stream, resume),
    close: () => root.unmount(),
  };
}

const react = (page) =>
  render(useStream, page, {}, {
    async answer(stream, resume) {
      // On a page that has just loaded, `respond` finds the interrupt only in the replayed events.
      while (!stream.getThread().interrupts.some((each) => each.interruptId === stream.interrupt.id)) {
        await setTimeout(10);
      }
      await stream.respond(resume);
    },
  });

// With the options and the empty input of agent-chat-ui.
const older = (page) =>
  render(useOlderStream, page, { fetchStateHistory: true }, {
    answer: (stream, resume) => stream.submit({}, { command: { resume } }),
  });

function agUi({ apiUrl, graph, threadId, show, earlier }) {
  const agent = new LangGraphAgent({ deploymentUrl: apiUrl, graphId: graph, threadId, emitInterruptOutcome: true });
  let question, asked, error;
  const report = (isBusy, messages = agent.messages) => {
    const texts = messages.filter((m) => ["user", "assistant"].includes(m.role)).map(textOf);
    show({ texts, question, isBusy, error });
  };
  async function run(parameters) {
    question = undefined;
    await agent.runAgent(parameters, {
      onMessagesChanged: ({ messages }) => report(true, messages),
      onCustomEvent({ event }) {
        if (event.name === "on_interrupt") question = JSON.parse(event.value);
      },
      onRunFinishedEvent: ({ event }) => void (asked = event.outcome?.interrupts?.[0]),
      onRunErrorEvent: ({ event }) => void (error = event.message),
    });
    report(false);
  }
  // This library loads no history: the page keeps the messages, and a run brings the question.
  agent.setMessages(earlier?.messages() ?? []);
  if (earlier?.views.at(-1).question) run();
  else report(false);
  return {
    say(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run();
    },
    answer: (payload) => run({ resume: [{ interruptId: asked.id, status: "resolved", payload }] }),
    messages: () => agent.messages,
    close() {},
  };
}

export const FRONT_ENDS = { react, older, agUi };

// What a paused subgraph holds. None of it is in the thread's own state until the subgraph ends.

import { isSame, kindOf, pick } from "../json.js";
import { request } from "../server.js";
import { isQuestion, messagesIn, stampOf } from "./messages.js";

/** The state, with that of each subgraph under way in its task. */
export async function withSubgraphs(state, threadPath, signal) {
  const fill = async (task) => {
    if (!task.checkpoint || task.result != null) return task;
    const query = { checkpoint: task.checkpoint, subgraphs: true };
    const inner = request("POST", `${threadPath}/state/checkpoint`, query, signal);
    // A remote graph may not tell, and its question can be answered all the same.
    const giveUp = (error) => (error.status === 422 ? null : Promise.reject(error));
    return { ...task, state: await inner.catch(giveUp) };
  };
  return { ...state, tasks: await Promise.all(state.tasks.map(fill)) };
}

const innerStates = ({ tasks = [] }) =>
  tasks.flatMap(({ state }) => (state ? [state, ...innerStates(state)] : []));

/** The replies that only subgraphs have. A question in one was put by a node, not by a person. */
export function innerReplies(state) {
  const inner = innerStates(state).flatMap(({ values }) => messagesIn(values));
  if (!inner.length) return [];
  const nameOf = (message) => message.id ?? stampOf(message);
  const outer = new Set(messagesIn(state.values).map(nameOf));
  const own = inner.filter((message) => !isQuestion(message) && !outer.has(nameOf(message)));
  return [...new Map(own.map((message) => [nameOf(message), message])).values()];
}

/** Each interrupt, with its `asker` and the `inner` values that differ from the thread's. */
export function interruptsIn(state, isChat) {
  const isShared = (key, value) => isSame(value, state.values?.[key] ?? null);
  const isOwn = (key, value) => !(isChat && key === "messages") && !isShared(key, value);
  const describe = (interrupt) => {
    const tasks = askersOf(state, interrupt.id);
    const held = tasks
      .map((task) => task.state?.values)
      .filter((values) => kindOf(values) === "object");
    const inner = pick(Object.assign({}, ...held), isOwn);
    return { ...interrupt, asker: tasks.map(({ name }) => name).join(" › "), inner };
  };
  return (state.tasks ?? []).flatMap((task) => task.interrupts ?? []).map(describe);
}

function askersOf(state, id) {
  const task = state?.tasks.find(({ interrupts }) => interrupts.some((each) => each.id === id));
  return task ? [task, ...askersOf(task.state, id)] : [];
}

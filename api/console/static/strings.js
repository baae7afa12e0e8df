// Everything that the page says, in English and then in Chinese.

import { FILE_STRINGS } from "./files/strings.js";
import { PERSONAL_STRINGS } from "./personal/strings.js";
import { DEBUGGER_STRINGS } from "./debugger/strings.js";
import { STOP_NOTES } from "./stop-notes.js";

export const STRINGS = {
  threads: ["Threads", "对话"],
  newThread: ["New thread", "新对话"],
  untitled: ["Untitled thread", "未命名对话"],
  search: ["Search threads", "搜索对话"],
  noneFound: ["No thread has those words.", "没有找到相关对话。"],
  today: ["Today", "今天"],
  yesterday: ["Yesterday", "昨天"],
  lastWeek: ["Previous 7 days", "过去 7 天"],
  actions: ["Actions", "操作"],
  actionsFor: ["Actions for {title}", "{title} 的操作"],
  rename: ["Rename", "重命名"],
  title: ["Title", "标题"],
  save: ["Save", "保存"],
  exportAs: ["Export as {form}", "导出为 {form}"],
  you: ["You", "你"],
  assistant: ["Assistant", "助手"],
  delete: ["Delete", "删除"],
  confirmDelete: ["Delete “{title}” and its checkpoints?", "删除“{title}”及其检查点？"],
  more: ["Show more", "显示更多"],
  "thread.busy": ["Running", "运行中"],
  "thread.interrupted": ["Waiting", "等待中"],
  "thread.error": ["Failed", "失败"],
  otherLanguage: ["中文", "English"],
  dark: ["Dark", "深色"],
  light: ["Light", "浅色"],

  key: ["API key", "API 密钥"],
  keyHelp: [
    "Enter one of this server's keys, or your bearer token. It is kept until this tab closes.",
    "请输入此服务器的一个密钥，或您的 Bearer 令牌。它只保留到此标签页关闭。",
  ],
  useKey: ["Use this key", "使用此密钥"],
  wrongKey: ["The server does not know this key.", "服务器不认识这个密钥。"],
  cancel: ["Cancel", "取消"],

  unreachable: [
    "The server cannot be reached. Is “stepwell serve” running? Trying again…",
    "无法连接服务器，请确认“stepwell serve”正在运行。正在重试…",
  ],
  unavailable: [
    "The server is stopping, or cannot use its database. Trying again…",
    "服务器正在停止，或无法使用数据库。正在重试…",
  ],
  notReached: ["That did not get through. Try again.", "请求未能送达，请重试。"],
  runFailed: ["The run failed.", "运行失败。"],
  noWayBack: [
    "This thread has no checkpoint from before that question. Ask it as a new message.",
    "此对话没有该问题之前的检查点，请作为新消息发送。",
  ],
  "status.401": ["This server needs an API key.", "此服务器需要 API 密钥。"],
  "status.403": ["You may not do that on this server.", "你在此服务器上没有这项权限。"],
  "status.404": ["That is not on the server. It may have been deleted.", "服务器上没有此内容，它可能已被删除。"],
  "status.409": ["The thread has changed in the meantime.", "此对话已在别处发生变化。"],
  "status.413": ["That is too large to send.", "内容太大，无法发送。"],
  "status.422": ["The server cannot take that.", "服务器无法接受此请求。"],
  "status.429": ["Too many runs are waiting. Try again later.", "等待中的运行太多，请稍后重试。"],
  "status.503": ["The server cannot do that just now.", "服务器暂时无法处理此请求。"],
  "status.other": ["Something went wrong.", "出错了。"],

  greeting: ["What would you like to know?", "想了解些什么？"],
  promise: [
    "You see each step and each tool call. Anything that overwrites a file or runs a command asks first.",
    "每个步骤、每次工具调用都看得见。覆盖文件或运行命令之前，会先征得你的同意。",
  ],
  ownGraph: ["Your messages go to the graph “{name}”.", "你的消息会发给流程图“{name}”。"],
  model: ["Model: {name}", "模型：{name}"],
  "try.weather": [
    "How much warmer is Shanghai than Beijing right now?",
    "查一下北京和上海的气温，再算出温差。",
  ],
  "try.file": [
    "Work out 17.5% of 2,480 and save it in result.txt.",
    "计算 2480 的 17.5%，并写入 result.txt。",
  ],
  "try.fish": ["How large does the Atlantic cod grow?", "大西洋鳕最大能长到多长？"],
  "try.compare": ["Compare the Atlantic cod with the haddock.", "比较一下大西洋鳕和黑线鳕。"],
  noModel: ["No model is set up yet", "还没有配置模型"],
  setUp: [
    "Choose one of these, then start the server again.",
    "任选一种方式，然后重新启动服务器。",
  ],
  "setUp.deepseek": [
    "Use DeepSeek: put your key in a file named .env, in the folder where the server starts.",
    "使用 DeepSeek：在服务器的启动目录下，把密钥写入 .env 文件。",
  ],
  "setUp.embedded": [
    "Use the embedded model, with no key: run this in Stepwell's folder.",
    "使用内置模型，无需密钥：在 Stepwell 的目录下运行此命令。",
  ],
  "setUp.server": [
    "Use any OpenAI-compatible server: put its address and model in .env.",
    "使用任意兼容 OpenAI 的服务：把地址和模型名写入 .env。",
  ],

  conversation: ["Conversation", "对话内容"],
  question: ["Your message", "你的消息"],
  ask: ["Ask anything", "输入问题"],
  send: ["Send", "发送"],
  stop: ["Stop", "停止"],
  working: ["Working", "处理中"],
  stopping: ["Stopping", "正在停止"],
  reconnecting: ["Connection lost", "连接中断"],
  quiet: [
    "Nothing has arrived for a while. The model may be loading, thinking or stuck, or a tool may be slow. You can wait, or stop and ask again.",
    "已有一段时间没有收到内容。模型可能正在加载、思考或已卡住，也可能是工具较慢。你可以继续等待，或停止后重新提问。",
  ],
  stoppedEarly: ["Stopped before the answer.", "已停止，尚未给出回答。"],
  stoppedMidway: ["This answer is unfinished.", "这个回答还没有写完。"],
  stoppedHere: ["Stopped", "已停止"],
  toEnd: ["Go to the end", "回到底部"],
  copyAnswer: ["Copy the answer", "复制回答"],
  copyQuestion: ["Copy the question", "复制问题"],
  copied: ["Copied", "已复制"],
  editQuestion: ["Edit the question", "修改问题"],
  sendEdited: ["Send as edited", "发送修改"],
  askAgain: ["Ask again", "重新提问"],
  previousVersion: ["Previous version", "上一个版本"],
  nextVersion: ["Next version", "下一个版本"],
  goOn: ["Continue", "继续"],
  tryAgain: ["Try again", "重试"],

  running: ["running", "运行中"],
  waiting: ["waiting", "等待中"],
  done: ["done", "完成"],
  failed: ["failed", "失败"],
  declined: ["declined", "已拒绝"],
  refused: ["not run", "未运行"],
  stopped: ["stopped", "已停止"],
  size: ["lines {lines}, characters {characters}", "{lines} 行，{characters} 个字符"],
  result: ["Result", "结果"],

  allow: ["Approval needed:", "需要批准："],
  approve: ["Approve", "批准"],
  edit: ["Edit", "修改"],
  reject: ["Reject", "拒绝"],
  runEdited: ["Run as edited", "按修改后的内容运行"],
  reason: ["Reason, for the model (optional)", "告诉模型原因（可不填）"],
  reply: ["Your reply", "你的回复"],
  needsJson: ["This value must be JSON.", "此值必须是 JSON。"],
  "chose.approve": ["Approved.", "已批准。"],
  "chose.edit": ["Approved as edited.", "已按修改批准。"],
  "chose.reject": ["Rejected.", "已拒绝。"],

  copyCode: ["Copy the code", "复制代码"],
  unsupportedHint: [
    "Not found in any tool result. Check it before you rely on it.",
    "未见于任何工具结果，使用前请核实。",
  ],
  otherSources: ["Other sources ({count})", "其他来源（{count}）"],
  sources: ["Sources", "来源"],
  unsupported: ["Not found in any tool result: {figures}", "以下内容未见于任何工具结果：{figures}"],
  comma: ["; ", "、"],
  answered: ["Answered", "已回答"],
  usage: [
    "model calls {model_calls} · tokens in {input_tokens} (cached {cached_tokens}), out {output_tokens}",
    "模型调用 {model_calls} 次 · 输入 {input_tokens} 词元（缓存 {cached_tokens}），输出 {output_tokens} 词元",
  ],
  ...STOP_NOTES,
  ...FILE_STRINGS,
  ...PERSONAL_STRINGS,

  steps: ["Steps", "步骤"],
  enlarge: ["Larger view", "放大查看"],
  close: ["Close", "关闭"],
  graph: ["Graph", "流程图"],
  checkpoints: ["Checkpoints", "检查点"],
  noCheckpoints: ["Each step of a run is saved here.", "运行的每一步都会保存在这里。"],
  before: ["Before {nodes}", "{nodes} 之前"],
  finished: ["Finished", "已结束"],
  otherBranch: ["other branch", "其他分支"],
  rerun: ["Re-run from here", "从这里重新运行"],
  ...DEBUGGER_STRINGS,
};

export function say(name, values = {}) {
  const language = document.documentElement.lang;
  const template = STRINGS[name]?.[language === "en" ? 0 : 1] ?? name;
  return template.replace(/\{(\w+)\}/g, (_, field) =>
    (values[field] ?? 0).toLocaleString(language),
  );
}

// The Chinese for the server's own sentences, by the code that it sends with each.

import { delayWords, whenWords } from "./personal/timing.js";

const CHINESE = {
  cancels: ({ when, task }) => `这将取消定时任务（${whenWords(when)}）：${task}`,
  edits: "这将修改 {name}。",
  notes: "今后的所有对话都会用到你的笔记。本对话读过不是你写的内容，请确认这是你想要的改动。",
  unnamed: "这将新建 {name}，而你并没有提到它。",
  overwrites: "这将覆盖 {name}。",
  own_link: "这个链接可能是模型自己写的。打开它会把整个链接发送给 {host}。",
  repeats: "这与本轮之前的一次调用相同。",
  runs_after: (length) => `只运行一次，在 ${delayWords(length)}之后。`,
  runs_at: "只运行一次，时间是 {time}（{zone}）。",
  runs_from: ({ cron, time, zone }) => `重复运行：${whenWords(cron)}。首次在 ${time}（${zone}）。`,
  runs_soon: ({ cron, zone }) => `重复运行：${whenWords(cron)}。从下一个符合的分钟开始（${zone}）。`,
  unconfined: "此命令不受沙箱限制：它可以访问你的所有文件和网络。",

  bad_call: "模型写出的调用，其服务器无法解析（{cause}）。请重新提问。",
  broke_off: "模型服务器中断了回复（{cause}）。请稍后重试。",
  busy: "模型服务器繁忙或出现故障（{cause}）。请稍后重试。",
  denied: "模型服务器拒绝访问（{cause}）。请检查 STEPWELL_MODEL_KEY 及其权限。",
  dropped:
    "消息超出了服务器约 {tokens} 词元的上下文窗口，超出的部分会被丢弃。请缩短消息、减少工具，或调大窗口（Ollama 使用 OLLAMA_CONTEXT_LENGTH）。",
  malformed: "模型写出的调用格式有误（{cause}）。请重新提问。",
  moderated: "模型提供商拒绝了此内容（{cause}）。请换一种问法。",
  no_balance: "模型账户余额不足（{cause}）。请充值后重试。",
  no_model:
    '没有可用的模型。请设置 DEEPSEEK_API_KEY（其他服务器使用 STEPWELL_MODEL_URL），或安装内置模型：pip install "stepwell[local]"',
  no_quota: "模型账户的配额已用完（{cause}）。请等到明天，或更换套餐。",
  no_such_model: "服务器上没有这个模型（{cause}）。请检查 STEPWELL_MODEL。",
  no_tools: "模型服务器不支持工具调用（{cause}）。请在该服务器上开启，或设置 STEPWELL_CALL_STYLE=plan。",
  refused: "模型服务器拒绝了请求（{cause}）。请检查模型设置。",
  slow: "模型在 {seconds} 秒内没有给出完整回复。请重试，或调大 STEPWELL_MODEL_TIMEOUT_SECONDS。",
  too_long: "消息超出了模型的上下文窗口（{cause}）。请缩短消息，或换用窗口更大的模型。",
  unreachable: "无法连接模型服务器，或连接中断（{cause}）。请检查网络和 STEPWELL_MODEL_URL 后重试。",
  unusable: "模型尝试 {tries} 次仍未给出可用的回复（{cause}）。请重新提问，或换一个模型。",
  wrong_key:
    "模型服务器拒绝了 API 密钥（{cause}）。请检查 DEEPSEEK_API_KEY（其他服务器使用 STEPWELL_MODEL_KEY）。",
  wrong_region: "模型提供商不为此地区提供服务（{cause}）。请换用其他提供商。",
  wrong_url: "模型服务器拒绝了请求（{cause}）。请检查 STEPWELL_MODEL_URL，它通常以 /v1 结尾。",
};

/** Null where the server's English is to be shown. */
export function translate(wording) {
  const isKnown = Object.hasOwn(CHINESE, wording?.code);
  if (!isKnown || document.documentElement.lang === "en") return null;
  const chinese = CHINESE[wording.code];
  if (typeof chinese === "function") return chinese(wording.values);
  return chinese.replace(/\{(\w+)\}/g, (_, name) => wording.values[name]);
}

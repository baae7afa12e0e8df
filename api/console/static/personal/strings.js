// What the page says about notes and schedules, in English and then in Chinese.

export const PERSONAL_STRINGS = {
  personal: ["Notes and schedules", "笔记与定时任务"],
  notes: ["Notes", "笔记"],
  aboutNotes: ["Every new thread starts with these.", "每个新对话都会带上这些笔记。"],
  noNotes: [
    "None yet. Try “Remember that I am allergic to peanuts.”",
    "还没有笔记。可以试试说：“记住我对花生过敏。”",
  ],
  deleteNote: ["Delete the note “{text}”?", "删除笔记“{text}”？"],
  schedules: ["Schedules", "定时任务"],
  aboutSchedules: ["Each answer arrives in its thread.", "回答会出现在各自的对话中。"],
  noSchedules: [
    "None yet. Try “Every morning at 8, give me the weather in Nanjing.”",
    "还没有定时任务。可以试试说：“每天早上 8 点告诉我南京的天气。”",
  ],
  deleteSchedule: ["Delete the schedule “{text}”? Its thread stays.", "删除定时任务“{text}”？它的对话会保留。"],
  deleteNamed: ["Delete {text}", "删除 {text}"],
  hasSchedule: ["Has a schedule", "有定时任务"],
  openThread: ["Open its thread", "打开对话"],
  nextTime: ["Next: {time}", "下次：{time}"],
  overdue: ["Due since {time}", "已到期：{time}"],

  once: ["Once", "仅一次"],
  inZone: ["{words} ({zone})", "{words}（{zone}）"],
  byCron: ["By the cron expression {cron}", "按 cron 表达式 {cron}"],
  everyMinute: ["Every minute", "每分钟"],
  everyMinutes: ["Every {count} minutes", "每 {count} 分钟"],
  hourly: ["Hourly, at minute {minute}", "每小时的第 {minute} 分"],
  daily: ["Daily at {time}", "每天 {time}"],
  weekly: ["{days} at {time}", "每{days} {time}"],
  dayRange: ["{first} to {last}", "{first}至{last}"],
  dayComma: [", ", "、"],
  monthly: ["Monthly, on day {day} at {time}", "每月 {day} 日 {time}"],
};

// Language and theme. Each follows the browser until the user chooses.

import { byId } from "../dom.js";
import { say } from "../strings.js";

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function watchPreferences(onChange) {
  const refresh = () => {
    applyPreferences();
    onChange();
  };
  const choose = (name, value) => {
    localStorage.setItem(`stepwell.${name}`, value);
    refresh();
  };
  byId("language").onclick = () => choose("language", root.lang === "en" ? "zh-CN" : "en");
  byId("theme").onclick = () => choose("theme", otherTheme());
  prefersDark.onchange = refresh;
  refresh();
}

const otherTheme = () => (root.dataset.theme === "dark" ? "light" : "dark");

function applyPreferences() {
  const language = navigator.language.startsWith("zh") ? "zh-CN" : "en";
  root.lang = localStorage.getItem("stepwell.language") ?? language;
  root.dataset.theme =
    localStorage.getItem("stepwell.theme") ?? (prefersDark.matches ? "dark" : "light");
  byId("theme").textContent = say(otherTheme());
  for (const node of document.querySelectorAll("[data-text], [data-label]")) {
    const { text, label, placeholder } = node.dataset;
    if (text) node.textContent = say(text);
    if (label) node.setAttribute("aria-label", say(label));
    if (placeholder) node.placeholder = say(placeholder);
  }
}

// The dialog in which the server's API key is entered.

import { byId } from "../dom.js";
import { closeDrawers } from "./drawers.js";
import { hasKey, setKey } from "../server.js";
import { say } from "../strings.js";

export function watchKeyDialog(onKey) {
  byId("open-key").onclick = () => show("");
  byId("close-key").onclick = () => byId("key-dialog").close();
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    const key = byId("key").value.normalize("NFKC").trim().replace(/^Bearer +/i, "");
    // A browser will not send any other character in a header.
    if (!/^[!-~]*$/.test(key)) return show(say("wrongKey"));
    setKey(key);
    byId("key").value = "";
    byId("key-dialog").close();
    onKey();
  };
}

/** Opens the dialog because the server refused a request. */
export const demandKey = () => show(hasKey() ? say("wrongKey") : "");

function show(error) {
  closeDrawers();
  byId("key-error").textContent = error;
  if (!byId("key-dialog").open) byId("key-dialog").showModal();
}

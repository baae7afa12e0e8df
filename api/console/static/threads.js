// The list of threads, most recently used first.

import { button, html } from "./dom.js";
import { request } from "./server.js";
import { say } from "./strings.js";

export function fetchThreads(limit) {
  const select = ["thread_id", "metadata", "status"];
  return request("POST", "threads/search", {
    limit,
    select,
    sort_by: "updated_at",
    sort_order: "desc",
  });
}

export function threadItems(threads, currentId, remove) {
  return threads.map(({ thread_id: id, metadata, status }) => {
    const title = String(metadata?.title || id);
    const isCurrent = id === currentId;
    const build = () =>
      html(
        "li",
        {},
        html(
          "a",
          { href: `#${encodeURIComponent(id)}`, title, "aria-current": isCurrent && "page" },
          status !== "idle" &&
            html("span", {
              class: `dot ${status}`,
              role: "img",
              "aria-label": say(`thread.${status}`),
            }),
          title,
        ),
        button("×", () => confirm(say("confirmDelete", { title })) && remove(id), {
          class: "quiet",
          "aria-label": say("delete", { title }),
        }),
      );
    return { key: id, shows: [title, status, isCurrent], build };
  });
}

// An image from the workspace, fetched when it comes near the screen. No script runs in an `img`.

import { html } from "../dom.js";
import { pictureOf } from "./transfer.js";

/** Calls `show` with the image, or else `fail` with the server's error, if there was one. */
export function loadPicture(path, label, show, fail) {
  const load = async () => {
    const src = await pictureOf(path);
    if (!src) return fail(null);
    const image = html("img", { src, alt: label });
    image.onload = () => show(image);
    image.onerror = () => fail(null);
  };
  load().catch(fail);
}

export function whenNear(node, act) {
  const watcher = new IntersectionObserver(
    (entries) => {
      if (node.isConnected && !entries.at(-1).isIntersecting) return;
      // A node that was built and never used, or whose thread was left, needs no more watching.
      watcher.disconnect();
      if (node.isConnected) act();
    },
    { scrollMargin: "600px" },
  );
  watcher.observe(node);
}

// Files on their way to the workspace and back. A plain link could not carry the API key.
//
// A `blob:` address has this page's origin, so none is ever given a type that a browser would run.

import { html } from "../dom.js";
import { credentials, lost, refusal, request, ROOT, send, ServerError } from "../server.js";
import { endingOf, nameOf } from "./names.js";

const REVOKE_MILLISECONDS = 60_000;
const PICTURE_BYTES = 30 * 2 ** 20;

/** A slash after a dot stays escaped, so that no "../" in a path leads to another route. */
const addressOf = (path) =>
  `files/${encodeURIComponent(path.toWellFormed()).replace(/(?<!\.)%2F/g, "/")}`;

/** Gives the path that the file got. Unlike `fetch`, this can tell how much has been sent. */
export function upload(name, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const sending = new XMLHttpRequest();
    sending.open("PUT", new URL(`${addressOf(name)}?if_exists=rename`, ROOT));
    const headers = { "content-type": "application/octet-stream", ...credentials };
    for (const header of Object.entries(headers)) sending.setRequestHeader(...header);
    sending.responseType = "json";
    sending.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 0);
    sending.onloadend = () => {
      const { status, response } = sending;
      if (status === 200 && response?.path) resolve(response.path);
      else reject(status ? refusal(status, response) : new ServerError(0, ""));
    };
    signal.onabort = () => sending.abort();
    sending.send(file);
  });
}

export const previewOf = (path) => request("GET", `${addressOf(path)}?preview=true`);

export async function download(path) {
  const response = await send("GET", addressOf(path), {});
  saveAs(nameOf(path), await response.blob().catch(lost));
}

export function saveAs(name, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_MILLISECONDS);
}

/** An image as a `data:` address, which has no origin even in a tab. Null if it is too large. */
export async function pictureOf(path) {
  const response = await send("GET", addressOf(path), {});
  if (response.headers.get("content-length") > PICTURE_BYTES) {
    response.body.cancel();
    return null;
  }
  const ending = endingOf(path);
  const type = `image/${{ svg: "svg+xml", jpg: "jpeg" }[ending] ?? ending}`;
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([await response.blob().catch(lost)], { type }));
  await new Promise((resolve) => (reader.onloadend = resolve));
  return reader.result;
}

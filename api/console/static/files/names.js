// What is made of a file's name.

// Most file systems take 255, and the server may add a number.
const NAME_BYTES = 240;
const IMAGE_ENDINGS = ["png", "jpg", "jpeg", "gif", "webp", "avif", "bmp", "svg"];

export const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);
export const endingOf = (path) => path.match(/\.(\w{1,10})$/)?.[1].toLowerCase() ?? "";
export const isImage = (path) => IMAGE_ENDINGS.includes(endingOf(path));

/** A name that any server can store, and that a model will type just as it reads it. */
export function tidyName(given) {
  const name = given
    .toWellFormed()
    .normalize()
    .replace(/\s/g, " ")
    .replace(/[\\/:\p{Cc}\p{Bidi_Control}]/gu, "_")
    .trim();
  const ending = name.match(/\.\w{1,10}$/)?.[0] ?? "";
  const stem = name.slice(0, name.length - ending.length);
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(NAME_BYTES - ending.length));
  return stem.slice(0, read) + ending || "file";
}

/** A browser calls every pasted picture "image". */
export function pastedName({ name }) {
  if (!/^image\.\w+$/.test(name)) return name;
  const local = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000);
  const time = local.toISOString().slice(0, 19).replace("T", "-").replaceAll(":", "");
  return name.replace("image", `screenshot-${time}`);
}

export function sizeWords(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  const figure = Number((bytes / 1024 ** power).toFixed(1));
  return `${figure} ${["B", "KB", "MB", "GB"][power]}`;
}

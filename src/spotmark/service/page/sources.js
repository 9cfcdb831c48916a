// What the user hands over: files and folders, each file named by its path, and the clipboard.

// What a file manager or an office program leaves beside people's files, as in documents/discovery.py.
const JUNK = /(^|\/)((__MACOSX|\.DS_Store|Thumbs\.db|desktop\.ini)(\/|$)|\._|~\$|\.~lock\.)/;
const FORMATTING = "h1, h2, h3, h4, h5, h6, li, b, strong, i, em, code, pre, table, blockquote";
const collator = new Intl.Collator("en", { numeric: true });
export const inOrder = (files) => files.filter(({ path }) => !JUNK.test(path)).sort((a, b) => collator.compare(a.path, b.path));

export function picked(field) {
  const files = [...field.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
  return field.webkitdirectory ? inOrder(files) : files;
}

// It stops soon after `most` files, so that a whole disk is not walked.
export async function dropped(transfer, most) {
  // A browser empties the transfer at the first await.
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const roots = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [root, file] of roots) {
    if (!root?.isDirectory) {
      files.push({ path: file.name, file });
      continue;
    }
    const found = [];
    await walk(root, found, most);
    files.push(...(found.length ? inOrder(found) : [{ path: root.name, fault: "It holds no file." }]));
  }
  return files;
}

async function walk(entry, found, most) {
  const path = entry.fullPath.slice(1);
  if (JUNK.test(path) || found.length > most) return;
  try {
    if (entry.isFile) {
      found.push({ path, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) });
      return;
    }
    // A reader gives a folder's entries a hundred at a time.
    const reader = entry.createReader();
    const next = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    for (let children = await next(); children.length; children = await next()) {
      for (const child of children) await walk(child, found, most);
    }
  } catch {
    found.push({ path, fault: "The browser could not read it." });
  }
}

// A model writes Markdown, and a chat window shows it formatted. The clipboard's plain text has lost
// that formatting, and with it some of the mark. Return the text with its HTML, if that is of use.
export function formattedCopy(clipboard) {
  const text = clipboard.getData("text/plain").replaceAll("\r\n", "\n").trim();
  const html = clipboard.getData("text/html");
  const { body } = new DOMParser().parseFromString(html, "text/html");
  for (const unseen of body.querySelectorAll("script, style")) unseen.remove();
  // Only letters are compared, since a browser may add bullets and numbers to the plain text.
  const letters = (words) => words.toLowerCase().replace(/\P{L}/gu, "");
  const marks = (words) => words.match(/\*\*|`|# /g)?.length ?? 0;
  const isMarkdown = marks(text) > marks(body.textContent); // As a Copy button gives it.
  if (isMarkdown || !body.querySelector(FORMATTING) || letters(text) !== letters(body.textContent)) return null;
  return { text, file: new Blob(['<!doctype html><meta charset="utf-8">', html]) };
}

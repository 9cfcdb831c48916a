// The record: one .zip with the table, and every report and receipt. It is put together here, since
// the service keeps nothing.

import { unusedName } from "./files.js";
import { zipOf } from "./zip.js";

// A name that any file system takes, and on which no shell acts between double quotes.
export function safeName(name) {
  const characters = [...name.replace(/[^\p{L}\p{M}\p{N} .,()'+_-]+/gu, "_")];
  const isTooLong = () => new Blob([characters.join("")]).size > 200;
  while (isTooLong()) characters.shift();
  return characters.join("").replace(/^[ .-]+|[ .]+$/g, "") || "file";
}

// A flagged file is there itself too, since its receipt is confirmed against it.
export function recordOf(outcomes, table, keys) {
  const members = { "results.csv": table?.csv, "jwks.json": keys && JSON.stringify(keys) };
  const unreadReports = [...(table?.unread_reports ?? [])];
  const taken = new Set();
  for (const { name, answer, file } of outcomes) {
    const isFlagged = answer?.verdict === "watermarked";
    const wanted = `${isFlagged ? "flagged" : "others"}/${safeName(name)}`;
    const path = unusedName(wanted, (each) => taken.has(each.toLowerCase()));
    taken.add(path.toLowerCase());
    members[`${path}.report.html`] = answer ? answer.report : unreadReports.shift();
    members[`${path}.receipt.jws`] = answer?.receipt;
    if (isFlagged) members[path] = file;
  }
  return zipOf(Object.entries(members).filter(([, content]) => content));
}

// The list of files, which is kept in this tab's memory and nowhere else.
//
// A finding depends on the number of files and on the text that they share. So the first answer on a
// flagged file is provisional, and says so in its report and receipt. When all files are in, it is
// checked again among them. That second answer holds only until the list changes.

import { asForm, Stopped, Unreadable } from "./api.js";
import { inOrder } from "./sources.js";
import { split } from "./zip.js";

export const MOST_FILES = 500;
const FEWEST_SHARING = 3;
const LONGEST_NAME = 900;
const MOST_PARTS = 30; // An archive may be this many times as large as a request.
const FORM_BYTES = 1000;

// Each has a path, a unique name and a file. Later it gets the options of its check, and a `first`
// answer or a fault.
export let entries = [];
let revision = 0;

export const waiting = () => entries.filter((entry) => !entry.first && !entry.fault);
export const checked = () => entries.filter((entry) => entry.first);
export const answerOf = (entry) => (entry.revision === revision ? entry.settled : entry.first);
export const failed = () => entries.filter((entry) => entry.mayRetry);
export const uncompared = () => entries.filter(awaitsComparison);
const overLimit = (bytes) => `It is over the limit of ${bytes / 1e6} MB.`;
const isFlagged = (entry) => entry.first?.verdict === "watermarked";
const awaitsComparison = (entry) => isFlagged(entry) && entry.provisional && entry.revision !== revision;

// A file that could not be checked gives way to a new one of its path.
export function add(files, archive) {
  const paths = new Set(files.map(({ path }) => path));
  const kept = entries.filter((entry) => entry !== archive && !(entry.fault && paths.has(entry.path)));
  requireRoom(kept.length + files.length);
  entries = kept;
  for (const file of files) {
    const isTaken = (name) => entries.some((entry) => entry.name === name);
    entries.push({ ...file, name: unusedName(file.path.slice(-LONGEST_NAME).toWellFormed(), isTaken) });
  }
}

function requireRoom(count) {
  if (count > MOST_FILES) throw new Unreadable(`A list takes up to ${MOST_FILES} files. Choose fewer, or clear the results first.`);
}

export function unusedName(name, isTaken) {
  let unused = name;
  for (let number = 2; isTaken(unused); number++) unused = name.replace(/(\.\w+)?$/, ` (${number})$1`);
  return unused;
}

export function remove(some) {
  entries = entries.filter((entry) => !some.includes(entry));
}

// Check the files that wait, and those in `again`. Then compare the flagged ones with all the others.
// `job` has the options, the limit on bytes, a signal, and the functions `post` and `say`.
export async function check(job, again) {
  const due = new Set(again);
  const next = () => entries.find((entry) => due.has(entry) || (!entry.first && !entry.fault));
  for (let entry = next(), done = 0; entry; entry = next()) {
    const total = done + new Set([...due, ...waiting()]).size;
    due.delete(entry);
    job.say(total > 1 ? `Checking ${done + 1} of ${total}…` : "Checking…");
    // A lone file's finding must become provisional before there is a second answer.
    const lone = checked().find((other) => other !== entry && isFlagged(other) && !other.provisional);
    if (lone) await checkAlone(lone, lone.options, job);
    try {
      if (/\.zip$/i.test(entry.path) && !entry.isMember) {
        await unpack(entry, job);
        continue;
      }
      await read(entry, job);
      if (await isRepeat(entry)) remove([entry]);
      else await checkAlone(entry, job.options, job);
    } catch (error) {
      if (job.signal.aborted || error instanceof Stopped || entry.first) throw error;
      Object.assign(entry, { fault: error.message, mayRetry: !(error instanceof Unreadable), options: job.options });
    }
    done++;
  }
  await compare(job);
}

// The bytes are kept, so that a later check is of the same file even if it has changed on the disk.
async function read(entry, job) {
  if (entry.file.size > job.mostBytes) throw new Unreadable(overLimit(job.mostBytes));
  const content = await entry.file.arrayBuffer().catch(() => {
    throw new Unreadable("It was changed or moved after you chose it. Choose it again.");
  });
  entry.file = new Blob([content]);
}

// The same file, chosen twice, must not count twice or seem to share its text.
async function isRepeat(entry) {
  if (entry.first) return false;
  for (const other of checked().filter(({ path, file }) => path === entry.path && file.size === entry.file.size)) {
    const [ours, theirs] = await Promise.all([entry, other].map(async ({ file }) => new Uint8Array(await file.arrayBuffer())));
    if (ours.every((byte, i) => byte === theirs[i])) return true;
  }
  return false;
}

async function unpack(archive, job) {
  job.say("Unpacking…");
  const { parts, tooLarge } = await partsOf(archive, job);
  const found = tooLarge.map((path) => ({ path, fault: overLimit(job.mostBytes) }));
  for (const part of parts) {
    const { files } = await job.post("v1/unpack", asForm(part, "archive.zip"));
    for (const { path, content, error } of files) {
      if (parts.length > 1 && !path && error === "It holds no file.") continue; // Another part may.
      found.push({ path, file: error ? null : fromBase64(content), fault: error });
    }
    requireRoom(found.length);
  }
  if (!found.length) throw new Unreadable("It holds no file.");
  const pathOf = ({ path }) => (path ? `${archive.path}/${path}` : archive.path);
  add(inOrder(found).map((member) => ({ ...member, path: pathOf(member), options: job.options, isMember: true })), archive);
}

async function partsOf(archive, job) {
  const room = job.mostBytes - FORM_BYTES;
  if (archive.file.size <= room) {
    await read(archive, job);
    return { parts: [archive.file], tooLarge: [] };
  }
  const advice = "Unpack it, and choose its folder.";
  if (archive.file.size > MOST_PARTS * job.mostBytes) throw new Unreadable(`${overLimit(MOST_PARTS * job.mostBytes)} ${advice}`);
  const pieces = await split(archive.file, room);
  if (!pieces) throw new Unreadable(`It is too large to send whole, and could not be split. ${advice}`);
  return pieces;
}

function fromBase64(content) {
  const characters = atob(content);
  return new Blob([new Uint8Array(characters.length).map((_, i) => characters.charCodeAt(i))]);
}

function send(entry, options, listing, job) {
  const fields = { ...options, listing: JSON.stringify({ name: entry.name, ...listing }) };
  return job.post("v1/check", asForm(entry.file, entry.name, fields));
}

async function checkAlone(entry, options, job) {
  const provisional = entries.length > 1;
  const first = await send(entry, options, { provisional }, job);
  Object.assign(entry, { first, options, provisional, fault: null, mayRetry: false });
  revision++;
}

// A file that was not checked can give no false alarm, so it does not count against a finding.
async function compare(job) {
  const all = checked();
  const flagged = all.filter(awaitsComparison);
  const phrasesOf = (entry) => entry.first.phrases.match(/.{16}/g) ?? [];
  const holders = new Map(flagged.flatMap(phrasesOf).map((phrase) => [phrase, []]));
  for (const entry of flagged.length ? all : []) {
    for (const phrase of phrasesOf(entry)) holders.get(phrase)?.push(entry);
  }
  let failure = null;
  for (const [i, entry] of flagged.entries()) {
    job.say(`Comparing flagged file ${i + 1} of ${flagged.length} with the others…`);
    const common = phrasesOf(entry).filter((phrase) => holders.get(phrase).length >= FEWEST_SHARING);
    const shared = Object.fromEntries(common.map((phrase) => [phrase, holders.get(phrase).length]));
    const held = new Map();
    for (const other of common.flatMap((phrase) => holders.get(phrase))) held.set(other, (held.get(other) ?? 0) + 1);
    const sharers = all.filter((other) => other !== entry && 2 * held.get(other) >= common.length).map(({ name }) => name);
    try {
      const settled = await send(entry, { ...entry.options, among: all.length }, { shared, sharers }, job);
      Object.assign(entry, { settled, revision });
    } catch (error) {
      if (job.signal.aborted || error instanceof Stopped) throw error;
      failure = new Error(`${entry.name} could not be compared with the other files. ${error.message}`);
    }
  }
  if (failure) throw failure;
}

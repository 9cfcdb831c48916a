// The form. Results stay until the user clears them, and more files are added to them.

import { asForm, asJson, call, Unauthorized } from "./api.js";
import * as files from "./files.js";
import { recordOf } from "./record.js";
import * as results from "./results.js";
import * as sources from "./sources.js";

const LEVELS = {
  verdict: "the verdict",
  passages: "the verdict and the passages",
  full: "everything",
};
const TOKEN_KEY = `spotmark token for ${location.pathname}`; // A proxy may put several services on one site.
const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const token = () => $("token").value.trim();
const counted = (number) => `${count(number)} ${number === 1 ? "file" : "files"}`;
let copy = null; // The formatted text that was last pasted.
let pasted = null; // The outcome for the text in the box.
let pastedIsLatest = false;
let isSaved = true;
let info = null;
let running = null;
let pause;

async function loadInfo(signal) {
  const asked = token();
  try {
    const answer = await call("v1/info", asked, { signal });
    if (asked === token()) showInfo(answer, `${answer.anonymous ? "With no token, you see" : "This token shows"} ${LEVELS[answer.level]}.`);
  } catch (error) {
    if (asked === token() && error instanceof Unauthorized) refuseToken(error);
    throw error;
  }
}

function refuseToken(error) {
  rememberToken("");
  $("access").hidden = false;
  showInfo(null, error.message);
  $("level").classList.toggle("fault", Boolean(token()));
}

function showInfo(known, level) {
  info = known;
  $("level").textContent = level;
  $("level").classList.remove("fault");
  if (!info) return;
  if (info.anonymous && info.level !== "full") $("access").hidden = false; // A token may show more.
  const chosen = $("profile").value;
  const options = info.profiles.map((name) => new Option(name, name, false, name === chosen));
  $("profile").replaceChildren(new Option("All", ""), ...options);
  $("hints").hidden = info.profiles.length < 2;
  $("detail").hidden = info.level !== "full";
  $("size").textContent = `, each of up to ${info.limits.body_bytes / 1e6} MB and ${count(info.limits.characters)} characters`;
  showLength();
  showNotes();
}

// What is wrong with its length, if anything is.
function showLength() {
  if (!info) return null;
  const [text, most] = [$("text").value, info.limits.characters];
  const length = text.length > most ? [...text].length : 0;
  const fault = length > most && `The text has ${count(length)} characters, and the limit is ${count(most)}. Split it.`;
  $("length").textContent = fault || `Up to ${count(most)} characters.`;
  $("length").classList.toggle("fault", Boolean(fault));
  return fault;
}

function chosenOptions() {
  const options = { report: true, receipt: info.receipts, reference: $("reference").value.trim() };
  if ($("language").value.trim()) options.ocr_language = $("language").value.trim().toLowerCase();
  if (!$("detail").hidden && $("tokens").checked) options.tokens = true;
  if ($("hints").hidden) return options;
  if ($("profile").value) options.profiles = [$("profile").value];
  if ($("date").value) options.date = $("date").value;
  return options;
}

// The files that a check would now be made of in another way. A lower level has nothing to add.
function outdated() {
  if (!info) return [];
  const options = JSON.stringify(chosenOptions());
  const rank = (level) => Object.keys(LEVELS).indexOf(level);
  const differs = (entry) => JSON.stringify(entry.options) !== options || (entry.first && rank(entry.first.level) < rank(info.level));
  return files.entries.filter((entry) => entry.file && entry.options && differs(entry));
}

const hasFormatting = () => copy?.text === $("text").value.trim() && copy.file.size < (info?.limits.body_bytes ?? Infinity);

async function checkText(job) {
  const typed = $("text").value;
  const text = typed.toWellFormed();
  if (!text.trim()) throw new Error("Paste a text, or choose a file.");
  if (showLength()) throw new Error(showLength());
  const [name, file] = hasFormatting() ? ["pasted-text.html", copy.file] : ["pasted-text.txt", new Blob([text])];
  const listing = JSON.stringify({ name: "pasted text" });
  const request = hasFormatting() ? asForm(file, name, { ...job.options, listing }) : asJson({ text, ...job.options });
  pasted = { name, file, typed, isPasted: true, answer: await job.post("v1/check", request) };
  pastedIsLatest = true;
}

async function checkFiles(job, again = []) {
  pastedIsLatest = false;
  await files.check(job, again);
  if (files.entries.length !== 1 || !files.entries[0].fault) return;
  // One file that could not be checked makes no list.
  const [entry] = files.entries;
  const error = new Error(`${entry.name}: ${entry.fault}`);
  if (entry.mayRetry) Object.assign(entry, { fault: null, mayRetry: false });
  else files.remove([entry]);
  throw error;
}

// Run one piece of work, which Cancel can stop. Return whether it was finished.
async function run(work) {
  setRunning(new AbortController());
  const { signal } = running;
  const secret = token();
  const say = (words) => ($("status").textContent = words);
  async function post(path, request) {
    signal.throwIfAborted();
    return call(path, secret, { method: "POST", signal, onWait: showWait, ...request });
  }
  $("error").textContent = "";
  try {
    await work({ signal, say, post });
    return true;
  } catch (error) {
    say(signal.aborted ? "The check was stopped." : "");
    if (signal.aborted) return false;
    if (error instanceof Unauthorized && secret === token()) refuseToken(error);
    $("error").textContent = error.message;
    return false;
  } finally {
    showWait("", 0);
    setRunning(null);
  }
}

async function check(work) {
  if (running) return;
  const isFinished = await run(async (job) => {
    job.say("Checking…");
    $("go").scrollIntoView({ block: "nearest" });
    await loadInfo(job.signal);
    if (!$("hints").hidden && !$("date").validity.valid) {
      $("options").open = true;
      throw new Error("Under Options, the day is incomplete or does not exist. Correct it, or clear it.");
    }
    await work({ ...job, options: chosenOptions(), mostBytes: info.limits.body_bytes });
  });
  const headline = showResults();
  if (!isFinished || !headline) return $("go").scrollIntoView({ block: "nearest" });
  $("status").textContent = `${headline}.`;
  // Back then leads to the form, and not away from the results.
  if (!location.hash) history.pushState(null, "", "#result");
  $("result").focus({ preventScroll: true });
  $("result").scrollIntoView();
}

function setRunning(controller) {
  running = controller;
  for (const id of ["check", "remove", "retry", "redo", "save", "table", "clear"]) $(id).ariaDisabled = String(Boolean(running));
  $("cancel").hidden = !running;
}

function showWait(cause, seconds) {
  const [why, timer] = $("wait").children;
  const isNew = $("wait").hidden;
  $("wait").hidden = !seconds;
  if (why.textContent !== cause) why.textContent = cause; // A screen reader says it only once.
  timer.textContent = `Going on in ${seconds} s.`;
  if (seconds && isNew) $("go").scrollIntoView({ block: "nearest" });
}

function outcomes() {
  return files.entries.map((entry) => ({
    name: entry.name,
    file: entry.file,
    reference: entry.options?.reference ?? "",
    answer: files.answerOf(entry),
    fault: entry.fault ?? "Its turn has not come yet. Press Check to go on.",
  }));
}

function showResults() {
  const hasBegun = files.waiting().length < files.entries.length;
  const headline = results.show($("reports"), hasBegun ? outcomes() : [], pasted, pastedIsLatest);
  $("result").hidden = !headline;
  $("save").hidden = $("table").hidden = !hasBegun;
  isSaved = !files.checked().length;
  showChosen();
  showNotes();
  return headline;
}

function showNotes() {
  const [failed, uncompared, old] = [files.failed().length, files.uncompared().length, outdated().length];
  $("formatted").hidden = !hasFormatting();
  $("edited").hidden = !pasted || pasted.typed === $("text").value;
  $("unfinished").hidden = !failed && !uncompared;
  $("unfinished").firstChild.textContent = [
    failed && `The service failed on ${counted(failed)}.`,
    uncompared && `The comparison with the others is not finished for ${counted(uncompared)}.`,
  ].filter(Boolean).join(" ");
  $("outdated").hidden = !old;
  $("outdated").firstChild.textContent = `The reference, options or token have changed since the check of ${counted(old)}.`;
}

function showChosen() {
  const waiting = files.waiting();
  const names = waiting.slice(0, 3).map(({ name }) => name).join(", ");
  const more = waiting.length > 3 ? ` and ${count(waiting.length - 3)} more` : "";
  $("chosen").textContent = waiting.length ? names + more : "or drop them here";
  $("typed").hidden = waiting.length > 0;
  $("remove").hidden = !waiting.length;
}

// Files are never left in their field, which a browser would refill on Back.
function choose(chosen) {
  $("file").value = $("folder").value = $("error").textContent = "";
  try {
    if (chosen.length === 1 && chosen[0].fault) throw new Error(`${chosen[0].path}: ${chosen[0].fault}`);
    if (!chosen.length) throw new Error("It holds no file.");
    files.add(chosen);
  } catch (error) {
    $("error").textContent = error.message;
  }
  showChosen();
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function tableOf(all, job) {
  const rows = all.map(({ name, answer, fault, reference }) => answer?.row ?? { name, not_checked: fault, reference });
  return job.post("v1/table", asJson({ rows }));
}

async function saveTable(job) {
  const { csv } = await tableOf(outcomes(), job);
  download(new Blob([csv], { type: "text/csv" }), "results.csv");
}

// The reports and receipts are already here, so they are saved even if the service has gone.
async function saveRecord(job) {
  const all = outcomes();
  let table, keys, failure;
  try {
    keys = await job.post(".well-known/jwks.json", { method: "GET" });
    table = await tableOf(all, job);
  } catch (error) {
    job.signal.throwIfAborted();
    failure = new Error(`The download has the reports and receipts, but no table. ${error.message}`);
  }
  download(await recordOf(all, table, keys), "watermark-record.zip");
  if (failure) throw failure;
  isSaved = true;
}

async function save(work) {
  if (running) return;
  if (!(await run(work))) $("go").scrollIntoView({ block: "nearest" });
}

function clearResults() {
  if (running) return;
  if (!isSaved && files.checked().length > 1 && !confirm("These results have not been downloaded. Clear them?")) return;
  files.remove(files.entries);
  pasted = null;
  $("status").textContent = $("error").textContent = "";
  showResults();
  $("text").focus();
}

async function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  choose(await sources.dropped(event.dataTransfer, files.MOST_FILES));
  $("go").scrollIntoView({ block: "nearest" });
  $("check").focus({ preventScroll: true });
}

// The token is kept for this tab alone, so that it survives a reload. Local storage would give it to
// any program that later uses this port, and a cookie would be sent to every port of this host.
function rememberToken(secret) {
  try {
    if (secret) sessionStorage.setItem(TOKEN_KEY, secret);
    else sessionStorage.removeItem(TOKEN_KEY);
  } catch {} // Where the browser blocks storage, the token lasts until a reload.
}

function rememberedToken() {
  try {
    return sessionStorage.getItem(TOKEN_KEY);
  } catch {
    return null;
  }
}

function useToken(secret) {
  if (!secret) return;
  $("token").value = secret;
  $("access").hidden = false;
  rememberToken(secret);
}

// The link that a first start prints carries a token. It is moved out of the address bar, where it
// would be seen, and copied along with the address.
function takeTokenFromLink() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!linked) return false;
  useToken(linked);
  history.replaceState(null, "", location.pathname);
  return true;
}

const refreshInfo = () => loadInfo().catch(() => {}); // Check says what is wrong.

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const hasText = $("text").value.trim() || !files.entries.length;
  if (files.waiting().length) check(checkFiles);
  else if (hasText) check(checkText);
  else check((job) => checkFiles(job, [...files.failed(), ...outdated()]));
});
$("form").addEventListener("input", showNotes);
$("text").addEventListener("paste", (event) => (copy = sources.formattedCopy(event.clipboardData)));
$("text").addEventListener("input", showLength);
// Not on leaving the field: the page would shift under the click that left it.
$("token").addEventListener("input", () => {
  rememberToken(token());
  showInfo(null, "");
  clearTimeout(pause);
  pause = setTimeout(refreshInfo, 200);
});
for (const field of [$("file"), $("folder")]) field.addEventListener("change", () => choose(sources.picked(field)));
$("remove").addEventListener("click", () => {
  if (running) return;
  files.remove(files.waiting());
  showResults();
  $("text").focus();
});
$("cancel").addEventListener("click", () => {
  running?.abort();
  $("check").focus();
});
$("retry").addEventListener("click", () => check((job) => checkFiles(job, files.failed())));
$("redo").addEventListener("click", () => check((job) => checkFiles(job, outdated())));
$("save").addEventListener("click", () => save(saveRecord));
$("table").addEventListener("click", () => save(saveTable));
$("clear").addEventListener("click", clearResults);
// Results are in memory alone, so the browser asks before a list is lost.
window.addEventListener("beforeunload", (event) => {
  if ((running || !isSaved) && files.checked().length > 1) event.preventDefault();
});
for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
$("file").value = $("folder").value = "";
window.addEventListener("hashchange", () => takeTokenFromLink() && refreshInfo());
if (!takeTokenFromLink()) useToken(rememberedToken());
refreshInfo();

// The form. Any change to it ends the check in hand and removes the result.

import { call, Stopped, Unauthorized } from "./api.js";
import * as results from "./results.js";

const LEVELS = {
  verdict: "the verdict",
  passages: "the verdict and the passages",
  full: "everything",
};
const MOST_FILES = 500;
const FEWEST_SHARING = 3;
const FORM_BYTES_A_FILE = 1000;
const TOKEN_KEY = `spotmark token for ${location.pathname}`; // A proxy may put several services on one site.
const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const token = () => $("token").value.trim();
// Files are held here and never in their field, which a browser would refill on Back.
let files = [];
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
  $("options").hidden = $("hints").hidden && $("detail").hidden;
  $("size").textContent = `, each of up to ${info.limits.body_bytes / 1e6} MB and ${count(info.limits.characters)} characters`;
  showLength();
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
  options.among = files.length || 1;
  if (!$("detail").hidden) options.tokens = $("tokens").checked;
  if ($("hints").hidden) return options;
  if (!$("date").validity.valid) {
    $("options").open = true;
    throw new Error("Under Options, the day is incomplete or does not exist. Correct it, or clear it.");
  }
  if ($("profile").value) options.profiles = [$("profile").value];
  if ($("date").value) options.date = $("date").value;
  return options;
}

async function checkText(options, request) {
  const text = $("text").value.toWellFormed();
  if (!text.trim()) throw new Error("Paste a text, or choose a file.");
  if (showLength()) throw new Error(showLength());
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ text, ...options });
  return { name: "pasted-text.txt", text, answer: await call("v1/check", token(), { ...request, headers, body }) };
}

async function checkFile({ file, isFolder }, options, request) {
  if (isFolder) throw new Error("It is a folder. Open it, and choose or drop the files in it.");
  if (file.size > info.limits.body_bytes) {
    throw new Error(`It is over the limit of ${info.limits.body_bytes / 1e6} MB.`);
  }
  const content = await file.arrayBuffer().catch(() => {
    throw new Error("It was changed or moved after you chose it. Choose it again.");
  });
  const body = new FormData();
  body.append("file", new Blob([content]), file.name);
  for (const [name, value] of Object.entries(options)) body.append(name, value);
  return { name: file.name, answer: await call("v1/check", token(), { ...request, body }) };
}

async function checkFiles(options, request) {
  if (files.length > MOST_FILES) throw new Error(`Choose up to ${MOST_FILES} files at a time.`);
  const outcomes = [];
  let stopped = null;
  for (const each of files) {
    const { name } = each.file;
    if (files.length > 1) $("status").textContent = `Checking ${outcomes.length + 1} of ${files.length}…`;
    try {
      if (stopped) throw stopped;
      outcomes.push(await checkFile(each, options, request));
    } catch (error) {
      if (request.signal.aborted) throw error;
      // What was checked before the service stopped is still shown.
      if (error instanceof Stopped && !outcomes.some((one) => one.answer)) throw error;
      if (files.length === 1) throw new Error(`${name}: ${error.message}`);
      if (error instanceof Stopped) stopped = error;
      outcomes.push({ name, fault: error.message });
    }
    request.signal.throwIfAborted();
  }
  // A file that was not checked can give no false alarm, so it must not count against a finding.
  const among = outcomes.filter((one) => one.answer).length;
  for (const [i, { answer }] of outcomes.entries()) {
    if (among === files.length || stopped || answer?.verdict !== "watermarked") continue;
    if (answer.stands_among_files) continue;
    outcomes[i] = await checkFile(files[i], { ...options, among }, request).catch(() => outcomes[i]);
  }
  if (!stopped) await allowForSharedText(outcomes, { ...options, among }, request);
  return outcomes;
}

// Files that share a form or a disclaimer can be flagged together by one chance match. The service
// allows for that among the files of one request, so the flagged ones are sent again together.
async function allowForSharedText(outcomes, options, request) {
  const flagged = [...outcomes.keys()].filter((i) => outcomes[i].answer?.verdict === "watermarked");
  const bytes = flagged.reduce((sum, i) => sum + files[i].file.size + FORM_BYTES_A_FILE, 0);
  const most = Math.min(info.limits.documents, info.rate ?? Infinity);
  const groups = Math.ceil(Math.max(flagged.length / most, (1.2 * bytes) / info.limits.body_bytes));
  for (let group = 0; group < groups; group++) {
    const chosen = flagged.filter((_, n) => n % groups === group);
    if (chosen.length < FEWEST_SHARING) continue;
    $("status").textContent = "Comparing the flagged files…";
    const body = new FormData();
    for (const i of chosen) body.append("file", files[i].file, files[i].file.name);
    for (const [name, value] of Object.entries(options)) body.append(name, value);
    try {
      const { results } = await call("v1/check/batch", token(), { ...request, body });
      chosen.forEach((i, n) => (outcomes[i].answer = results[n]));
    } catch (error) {
      if (request.signal.aborted) throw error;
      for (const i of chosen) outcomes[i].answer.not_checked.push("whether it shares text with the other flagged files");
    }
  }
}

async function check(event) {
  event.preventDefault();
  if (running) return;
  forget();
  setRunning(new AbortController());
  const { signal } = running;
  const onWait = (seconds) => ($("status").textContent = `The service asks to wait ${seconds} s…`);
  const request = { method: "POST", signal, onWait };
  $("status").textContent = "Checking…";
  try {
    await loadInfo(signal);
    const options = chosenOptions();
    const outcomes = files.length ? await checkFiles(options, request) : [await checkText(options, request)];
    if (signal.aborted) return;
    $("status").textContent = `${results.show($("result"), outcomes, options.reference)}.`;
    $("result").focus({ preventScroll: true });
    $("result").scrollIntoView();
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Unauthorized) refuseToken(error);
    $("status").textContent = "";
    $("error").textContent = error.message;
    $("go").scrollIntoView({ block: "nearest" });
  }
  setRunning(null);
}

function setRunning(controller) {
  running = controller;
  $("check").ariaDisabled = String(Boolean(running));
  $("cancel").hidden = !running;
}

function forget() {
  $("status").textContent = running ? "The check was stopped." : "";
  $("error").textContent = "";
  running?.abort();
  setRunning(null);
  results.clear($("result"));
}

function choose(chosen) {
  forget();
  files = chosen;
  $("file").value = ""; // So that choosing the same file again is a change.
  const names = files.slice(0, 3).map(({ file }) => file.name).join(", ");
  const more = files.length > 3 ? ` and ${count(files.length - 3)} more` : "";
  $("chosen").textContent = files.length ? names + more : "or drop them here";
  $("typed").hidden = files.length > 0;
  $("remove").hidden = !files.length;
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  choose(items.map((item) => ({ file: item.getAsFile(), isFolder: item.webkitGetAsEntry()?.isDirectory })));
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
  forget();
  useToken(linked);
  history.replaceState(null, "", location.pathname);
  return true;
}

const refreshInfo = () => loadInfo().catch(() => {}); // Check says what is wrong.

$("form").addEventListener("submit", check);
$("form").addEventListener("input", forget);
$("date").addEventListener("keydown", (event) => /^\d$/.test(event.key) && forget()); // Half a date is no input.
$("text").addEventListener("input", showLength);
// Not on leaving the field: the page would shift under the click that left it.
$("token").addEventListener("input", () => {
  rememberToken(token());
  showInfo(null, "");
  clearTimeout(pause);
  pause = setTimeout(refreshInfo, 200);
});
$("file").addEventListener("change", () => {
  if ($("file").files.length) choose([...$("file").files].map((file) => ({ file })));
});
$("remove").addEventListener("click", () => {
  choose([]);
  $("text").focus();
});
$("cancel").addEventListener("click", () => {
  forget();
  $("check").focus();
});
for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
$("file").value = "";
window.addEventListener("hashchange", () => takeTokenFromLink() && refreshInfo());
if (!takeTokenFromLink()) useToken(rememberedToken());
refreshInfo();

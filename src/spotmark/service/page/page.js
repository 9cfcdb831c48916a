const LEVELS = {
  verdict: "This token shows the verdict.",
  passages: "This token shows the verdict and the passages.",
  full: "This token shows everything.",
};
const $ = (id) => document.getElementById(id);
let info = null;
let checking = false;
let pause;

// The token stays in its field: it is never stored, and never put in an address.
async function call(path, { headers = {}, ...request } = {}) {
  const token = $("token").value.trim();
  if (!/^[\w-]*$/.test(token)) throw new Error("The access token is wrong: it has odd characters.");
  if (token) headers.Authorization = `Bearer ${token}`;
  let response;
  try {
    response = await fetch(path, { headers, ...request });
  } catch {
    throw new Error("The service could not be reached, or the file could not be read.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (response.status === 401) {
    $("access").hidden = false;
    if (!token) throw new Error("Enter your access token. The service’s operator gives them out.");
  }
  throw new Error(body?.error?.message ?? `The service answered with status ${response.status}.`);
}

async function loadInfo() {
  info = await call("v1/info");
  const chosen = $("profile").value;
  const options = info.profiles.map((name) => new Option(name, name, false, name === chosen));
  $("profile").replaceChildren(new Option("All", ""), ...options);
  $("hints").hidden = info.profiles.length < 2;
  $("detail").hidden = info.level !== "full";
  $("options").hidden = $("hints").hidden && $("detail").hidden;
  $("level").textContent = LEVELS[info.level];
  $("size").textContent = `, up to ${info.limits.body_bytes / 1e6} MB`;
}

function request(file, text) {
  const options = { report: true, receipt: info.receipts };
  if (!$("hints").hidden && $("profile").value) options.profiles = [$("profile").value];
  if (!$("hints").hidden && $("date").value) options.date = $("date").value;
  if (!$("detail").hidden) options.tokens = $("tokens").checked;
  if (!file) {
    if (!text.trim()) throw new Error("Paste a text, or choose a file.");
    const headers = { "Content-Type": "application/json" };
    return { method: "POST", headers, body: JSON.stringify({ text, ...options }) };
  }
  if (file.size > info.limits.body_bytes) {
    throw new Error(`The file is over the limit of ${info.limits.body_bytes / 1e6} MB.`);
  }
  const body = new FormData();
  for (const [name, value] of Object.entries({ file, ...options })) body.append(name, value);
  return { method: "POST", body };
}

function offer(link, content, type) {
  URL.revokeObjectURL(link.href);
  link.hidden = !content;
  if (content) link.href = URL.createObjectURL(new Blob([content], { type }));
}

function show(answer, pasted) {
  offer($("save-report"), answer.report, "text/html");
  offer($("save-receipt"), answer.receipt, "application/jose");
  offer($("save-text"), answer.receipt && pasted, "text/plain");
  const root = $("report").contentDocument.documentElement;
  root.innerHTML = answer.report;
  $("result").hidden = false;
  const fit = () => ($("report").style.height = `${root.offsetHeight + 1}px`);
  new ResizeObserver(fit).observe(root.querySelector("main"));
  fit();
  $("status").textContent = `${root.querySelector("h1").textContent}.`;
  $("result").focus({ preventScroll: true });
  $("result").scrollIntoView();
}

// A result must never stand under a text that it is not about.
function forgetResult() {
  $("result").hidden = true;
  $("status").textContent = $("error").textContent = "";
}

function setChecking(value) {
  checking = $("text").readOnly = value;
  for (const id of ["file", "remove", "profile", "date"]) $(id).disabled = value;
  $("check").ariaDisabled = String(value);
}

async function check(event) {
  event.preventDefault();
  if (checking) return;
  forgetResult();
  setChecking(true);
  $("status").textContent = "Checking…";
  const [file] = $("file").files;
  const text = $("text").value.toWellFormed();
  try {
    await loadInfo();
    show(await call("v1/check", request(file, text)), file ? "" : text);
  } catch (error) {
    $("status").textContent = "";
    $("error").textContent = file ? `${file.name}: ${error.message}` : error.message;
  }
  setChecking(false);
}

function fileChanged() {
  $("text").disabled = $("file").files.length > 0;
  $("remove").hidden = !$("text").disabled;
  forgetResult();
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop" || checking) return;
  if (event.dataTransfer.files.length !== 1) {
    $("error").textContent = "Drop one file at a time.";
    return;
  }
  $("file").files = event.dataTransfer.files;
  fileChanged();
}

const refreshInfo = () => loadInfo().catch((error) => ($("level").textContent = error.message));

$("form").addEventListener("submit", check);
for (const id of ["text", "profile", "date"]) $(id).addEventListener("input", forgetResult);
// Not on leaving the field: the page would shift under the click that left it.
$("token").addEventListener("input", () => {
  forgetResult();
  clearTimeout(pause);
  pause = setTimeout(refreshInfo, 200);
});
$("file").addEventListener("change", fileChanged);
$("remove").addEventListener("click", () => {
  $("file").value = "";
  fileChanged();
  $("text").focus();
});
for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
refreshInfo();

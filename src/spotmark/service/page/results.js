// Results on the page. Links lead to ids and CSS shows their report, so Back needs no script.

import { safeName } from "./record.js";

const part = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const count = (number) => number.toLocaleString("en");
// In the order in which they need attention, as in a report of several files.
const OUTCOMES = {
  watermarked: "Found",
  not_checked: "Not checked",
  mostly_unread: "Too little was checked to tell",
  disguised: "None found, but with look-alike letters",
  partly_checked: "None found, but checked only in part",
  short: "None found, but short",
  inconclusive: "Too little text to tell",
  not_found: "None found",
};
const rank = (row) => Object.keys(OUTCOMES).indexOf(row.outcome) - ("stands" in row);
let addresses = [];
let reports = 0;

// Each outcome has a name, a file, a reference, and an answer or else a fault. A pasted text is not
// one of the files, and comes first if it was checked last. Return the first headline.
export function show(place, outcomes, pasted, pastedIsLatest) {
  addresses.forEach(URL.revokeObjectURL);
  addresses = [];
  place.replaceChildren();
  const several = outcomes.length > 1;
  const rows = outcomes.map(rowOf).sort((a, b) => rank(a) - rank(b));
  const references = new Set(outcomes.map(({ reference }) => reference).filter(Boolean));
  if (several) place.append(listOf(rows, [...references].join(", ")));
  for (const { article } of rows.filter((row) => row.article)) {
    article.classList.toggle("on-demand", several);
    if (several) article.querySelector("nav").prepend(link("#files", "All files"));
    place.append(article);
  }
  if (pasted && pastedIsLatest) place.prepend(articleOf(pasted));
  else if (pasted) place.append(articleOf(pasted));
  return place.querySelector("h1")?.textContent;
}

function rowOf(checked) {
  const { name, answer, fault } = checked;
  if (!answer) return { name, outcome: "not_checked", result: "Not checked", unread: fault };
  const article = articleOf(checked);
  return { name, article, verdict: answer.verdict, unread: answer.not_checked.join("; "), ...article.dataset };
}

function articleOf({ name, answer, file, isPasted }) {
  const article = new DOMParser().parseFromString(answer.report, "text/html").querySelector("article");
  const own = (id) => id.replace("text-1", `report-${reports}`);
  reports++;
  for (const attribute of ["id", "href", "for"]) {
    for (const each of [article, ...article.querySelectorAll(`[${attribute}]`)]) {
      if (each.hasAttribute(attribute)) each.setAttribute(attribute, own(each.getAttribute(attribute)));
    }
  }
  const downloads = part("downloads");
  const saved = safeName(name);
  offer(downloads.querySelector(".report"), answer.report, `${saved}.report.html`, "text/html");
  offer(downloads.querySelector(".receipt"), answer.receipt, `${saved}.receipt.jws`, "application/jose");
  // The user has no file of the name in the command, unless it was chosen under that name.
  const isNeeded = answer.receipt && (isPasted || saved !== name);
  offer(downloads.querySelector(".checked"), isNeeded && file, saved, "application/octet-stream");
  downloads.querySelector("details").hidden = !answer.receipt;
  downloads.querySelector("code").textContent = `spotmark receipts verify "${saved}.receipt.jws" "${saved}" --keys jwks.json`;
  article.querySelector("header").after(downloads);
  return article;
}

function offer(anchor, content, name, type) {
  if (!content) return anchor.remove();
  anchor.download = name;
  addresses.push((anchor.href = URL.createObjectURL(new Blob([content], { type }))));
}

function link(href, textContent) {
  return Object.assign(document.createElement("a"), { href, textContent });
}

function listOf(rows, reference) {
  const list = part("list");
  const having = (outcome) => rows.filter((row) => row.outcome === outcome).length;
  const [found, stand] = [having("watermarked"), rows.filter((row) => "stands" in row).length];
  const files = `${count(rows.length)} files`;
  const none = rows.filter((row) => row.verdict === "not_found" || row.outcome === "short").length;
  let headline = `No watermark found in ${count(none)} of ${files}${rows.some((row) => row.unread) ? ", but not all was checked" : ""}`;
  if (!none) headline = `Nothing could be told from ${files}`;
  if (found) headline = `Watermark found in ${count(found)} of ${files}`;
  const counts = Object.entries(OUTCOMES).map(([name, words]) => having(name) && `${words}: ${count(having(name))}.`);
  const [date, tally, standing] = list.querySelectorAll("header p");
  list.classList.toggle("watermarked", found > 0);
  list.querySelector("h1").textContent = headline;
  date.textContent = new Date().toLocaleDateString("en-GB", { dateStyle: "long" }) + (reference && ` · Reference: ${reference}`);
  tally.textContent = counts.filter(Boolean).join(" ");
  const standingNote = found && `Shown to stand after allowing for the number of files: ${count(stand)}.`;
  standing.textContent = [standingNote, rows.find((row) => row.advice)?.advice].filter(Boolean).join(" ");
  for (const { name, article, outcome, result, extent, unread } of rows) {
    const row = part("row");
    row.className = outcome;
    row.querySelector("bdi").textContent = name.replace(/[\u202d\u202e]/g, "\ufffd");
    if (article) row.querySelector("a").href = `#${article.id}`;
    else row.querySelector("a").replaceWith(row.querySelector("bdi"));
    [result, extent, unread].forEach((words, i) => (row.cells[i + 1].textContent = words ?? ""));
    list.querySelector("tbody").append(row);
  }
  return list;
}

// Results on the page. Links lead to ids and CSS shows their report, so Back needs no script.

const part = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const count = (number) => number.toLocaleString("en");
let addresses = [];
let reports = 0;

export function clear(place) {
  addresses.forEach(URL.revokeObjectURL);
  addresses = [];
  place.replaceChildren();
  place.hidden = true;
}

// Each outcome has a name, and an answer or else a fault. A pasted one has its text too.
export function show(place, outcomes) {
  const several = outcomes.length > 1;
  const rows = outcomes.map((outcome) => rowOf(outcome, outcomes.length));
  rows.sort((a, b) => a.rank - b.rank);
  if (several) place.append(listOf(rows));
  for (const { article } of rows.filter((row) => row.article)) {
    article.classList.toggle("on-demand", several);
    if (several) article.querySelector("nav").prepend(link("#files", "All files"));
    place.append(article);
  }
  place.hidden = false;
  return place.querySelector("h1").textContent;
}

function rowOf(outcome, files) {
  const { name, answer, fault } = outcome;
  if (!answer) return { name, rank: 1, result: "Not checked", unread: fault };
  const article = articleOf(outcome);
  const found = answer.verdict === "watermarked";
  // Below the level full, the p-value is known only by its band.
  const stands = found && (answer.p_value ?? answer.p_at_most) * files <= answer.alpha;
  const unread = answer.not_checked.join("; ");
  const weak = found && !stands ? ", but too weak for so many files" : "";
  const others = answer.verdict === "inconclusive" ? 3 : unread ? 2 : 4;
  const rank = found ? -Number(stands) : others;
  const result = article.querySelector("h1").textContent + weak;
  return { name, article, found, stands, unread, rank, result };
}

function articleOf({ name, answer, text }) {
  const article = new DOMParser().parseFromString(answer.report, "text/html").querySelector("article");
  const own = (id) => id.replace("text-1", `report-${reports}`);
  reports++;
  for (const attribute of ["id", "href", "for"]) {
    for (const each of [article, ...article.querySelectorAll(`[${attribute}]`)]) {
      if (each.hasAttribute(attribute)) each.setAttribute(attribute, own(each.getAttribute(attribute)));
    }
  }
  const downloads = part("downloads");
  offer(downloads.querySelector(".report"), answer.report, `${name}.report.html`, "text/html");
  offer(downloads.querySelector(".receipt"), answer.receipt, `${name}.receipt.jws`, "application/jose");
  offer(downloads.querySelector(".checked"), answer.receipt && text, name, "text/plain");
  downloads.querySelector("details").hidden = !answer.receipt;
  // A name goes into a command only if no shell would act on it.
  const file = /^\w[\w .-]*$/.test(name) ? name : "FILE";
  downloads.querySelector("code").textContent = `spotmark receipts verify "${file}.receipt.jws" "${file}" --keys jwks.json`;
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

function listOf(rows) {
  const list = part("list");
  const having = (test) => rows.filter(test).length;
  const [found, stand] = [having((row) => row.found), having((row) => row.stands)];
  const [unread, partly] = [having((row) => !row.article), having((row) => row.article && row.unread)];
  const files = `${count(rows.length)} files`;
  let headline = `No watermark found in ${files}${unread || partly ? ", but not all was checked" : ""}`;
  if (found) headline = `Watermark found in ${count(found)} of ${files}`;
  if (unread === rows.length) headline = `None of ${files} was checked`;
  list.classList.toggle("watermarked", found > 0);
  list.querySelector(".name").textContent = new Date().toLocaleDateString("en-GB", { dateStyle: "long" });
  list.querySelector("h1").textContent = headline;
  const sentences = [
    found && `After allowing for the number of files, ${count(stand)} of the findings still ${stand === 1 ? "stands" : "stand"}.`,
    unread && `${count(unread)} could not be checked.`,
    partly && `${count(partly)} could be checked only in part.`,
  ];
  const textContent = sentences.filter(Boolean).join(" ");
  list.querySelector("header").append(Object.assign(document.createElement("p"), { textContent }));
  for (const { name, article, found, result, unread } of rows) {
    const row = part("row");
    row.classList.toggle("watermarked", Boolean(found));
    row.querySelector("bdi").textContent = name.replace(/[\u202d\u202e]/g, "\ufffd");
    if (article) row.querySelector("a").href = `#${article.id}`;
    else row.querySelector("a").replaceWith(row.querySelector("bdi"));
    [result, article?.dataset.inPassages, unread].forEach((words, i) => (row.cells[i + 1].textContent = words ?? ""));
    list.querySelector("tbody").append(row);
  }
  return list;
}

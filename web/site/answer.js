// Shows an answer: its findings, the quoted lines of its logs, and its charts.

import { sizeBars, verdictGrid } from "./charts.js";
import { card, commandLine, copyButton, make, scrolling, withCode } from "./elements.js";

export const CAUSE_LINK = "#cause/";

/** The row of each quoted line, by the words that evidence names it with. @typedef {Map<string, HTMLElement>} Rows */

/** @param {string} text @param {string} tone */
export function notice(text, tone) {
  return make("p", { className: `notice ${tone}` }, ...withCode(text));
}

/** @param {Excerpt} excerpt @param {Rows} rows */
function logCard({ name, prefix, lines }, rows) {
  const shown = lines.map(({ number, text, is_quoted }, at) => {
    const cell = make("td", {}, is_quoted ? make("mark", {}, text) : text);
    const row = make("tr", {}, make("th", { scope: "row" }, String(number)), cell);
    row.classList.toggle("after-gap", at > 0 && lines[at - 1].number + 1 < number);
    if (is_quoted) rows.set(`${prefix}line ${number}`, Object.assign(row, { tabIndex: -1 }));
    row.classList.toggle("quoted", is_quoted);
    return row;
  });
  return card(`In ${name}`, scrolling(name, make("table", {}, make("tbody", {}, ...shown)), "log"));
}

/** @param {string} fact @param {Rows} rows */
function evidence(fact, rows) {
  const [place, row] = [...rows].find(([place]) => fact.startsWith(`${place}:`)) ?? [];
  if (!place || !row) return make("li", {}, fact);
  const link = make("a", { href: "#" }, place);
  link.onclick = (event) => {
    event.preventDefault();
    row.focus();
    row.scrollIntoView({ block: "center" });
  };
  return make("li", {}, link, fact.slice(place.length));
}

/** @param {Finding} finding @param {Rows} rows */
function findingCard({ cause, severity, confidence, summary, fixes, alternative, ...finding }, rows) {
  const tags = make(
    "p",
    { className: "tags" },
    make("span", { className: "badge" }, alternative ? "or else" : severity),
    make("a", { href: CAUSE_LINK + cause }, cause),
    make("span", {}, confidence),
  );
  const remedies = fixes.map(({ text, command }) => {
    const words = make("p", {}, make("strong", {}, "Fix: "), ...withCode(text));
    return make("div", { className: "fix" }, words, command && commandLine(command));
  });
  const facts = make("ul", { className: "facts" }, ...finding.evidence.map((fact) => evidence(fact, rows)));
  const className = `card finding ${severity}${alternative ? " alternative" : ""}`;
  return make("article", { className }, tags, make("h3", {}, summary), facts, ...remedies);
}

/** @param {Answer} answer */
function sameByCommand({ command, json }) {
  return make(
    "details",
    { className: "card" },
    make("summary", {}, "The same from the command line, and as JSON"),
    make("div", { className: "fix" }, commandLine(command)),
    make("p", {}, copyButton("Copy the JSON", json)),
    scrolling("JSON", make("pre", { className: "json" }, json)),
  );
}

/** @param {Answer} answer */
export function answerSection(answer) {
  /** @type {CureadyReport} */
  const report = JSON.parse(answer.json);
  /** @type {Rows} */
  const rows = new Map();
  const logs = answer.excerpts.map((excerpt) => logCard(excerpt, rows));
  const hasError = report.findings.some(({ severity }) => severity === "error");
  const tone = hasError ? "error" : answer.is_good ? "good" : "plain";
  const conclusion = [answer.conclusion, ...answer.understood].join("\n");
  const title = report.logs ? "What the log shows" : report.host ? "The machine" : "The GPU code";
  const charts = [
    verdictGrid(answer.overview ?? report, answer.columns, Boolean(answer.overview)),
    sizeBars(report.files),
  ];
  return make(
    "section",
    {},
    make("h2", { tabIndex: -1 }, title),
    ...report.errors.map(({ path, message }) => notice(`${path}: ${message}`, "error")),
    answer.conclusion && notice(conclusion[0].toUpperCase() + conclusion.slice(1), tone),
    ...report.findings.map((finding) => findingCard(finding, rows)),
    ...logs,
    ...charts,
    sameByCommand(answer),
  );
}

/** A cause's page, which has only headings, paragraphs and code. @param {string} markdown */
export function causePage(markdown) {
  return markdown.trim().split("\n\n").map((block) => {
    if (block.startsWith("# ")) return make("h2", { id: "cause-title" }, block.slice(2));
    if (block.startsWith("## ")) return make("h3", {}, block.slice(3));
    return make("p", {}, ...withCode(block));
  });
}

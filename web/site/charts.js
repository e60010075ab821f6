// The grid of verdicts, and the bars of sizes.

import { card, make, scrolling, shownSize } from "./elements.js";

/** @type {Record<string, string>} */
const MEANINGS = {
  native: "has machine code for the GPU",
  jit: "runs once the driver has compiled it",
  partial: "some kernels will fail",
  fails: "will not run",
  unknown: "cannot be judged",
  "no-gpu-code": "has nothing to judge",
};
const MAX_BARS = 12;

/** @param {string} path */
const fileName = (path) => path.split(/[!/]/).at(-1) ?? path;
/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @param {ScannedFile} file */
const sizeOf = (file) => sum(Object.values(file.bytes));

/** @param {CureadyReport} report @param {Answer["columns"]} columns @param {boolean} isOverview */
export function verdictGrid({ files, targets }, columns, isOverview) {
  const judged = targets.filter(({ verdicts }) => Object.keys(verdicts).length);
  if (!judged.length) return null;
  /** @param {string} name @param {string} title @param {Verdicts} verdicts */
  const row = (name, title, verdicts, className = "") => {
    const cells = columns.map(([, gpu]) => make("td", { className: verdicts[gpu] }, verdicts[gpu]));
    return make("tr", { className }, make("th", { scope: "row", title }, name), ...cells);
  };
  const heads = columns.map(([name, gpu]) =>
    make("th", { scope: "col" }, name.replace(/^GeForce /, ""), make("small", {}, gpu)),
  );
  const overall = judged.map(({ target, verdicts }) =>
    row(judged.length > 1 ? target : "Overall", target, verdicts, "overall"),
  );
  const largestFirst = files.toSorted((one, other) => sizeOf(other) - sizeOf(one));
  const libraries = largestFirst.map(({ path, verdicts }) => row(fileName(path), path, verdicts));
  const table = make(
    "table",
    { className: "grid" },
    make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "Library"), ...heads)),
    make("tbody", {}, ...overall, ...libraries),
  );
  const used = new Set([...judged, ...files].flatMap(({ verdicts }) => Object.values(verdicts)));
  const legend = Object.entries(MEANINGS)
    .filter(([verdict]) => used.has(verdict))
    .map(([verdict, meaning]) =>
      make("li", {}, make("span", { className: `badge ${verdict}` }, verdict), ` ${meaning}`),
    );
  return card(
    "Where it runs",
    isOverview && make("p", { className: "hint" }, "Pick your GPU above to get the cause and the fix for it."),
    scrolling("Verdicts", table),
    make("ul", { className: "legend hint" }, ...legend),
    files.length > 1 &&
      make("p", { className: "hint" }, "A library that is optional, or one of several builds, need not run."),
  );
}

/** @param {string} title @param {[name: string, bytes: number][]} sizes */
function bars(title, sizes) {
  const largest = Math.max(...sizes.map(([, bytes]) => bytes));
  const rows = sizes.map(([name, bytes]) => {
    const bar = make("div", { className: "bar" });
    bar.style.width = `${(100 * bytes) / largest}%`;
    const size = make("span", { className: "size" }, shownSize(bytes));
    return make("div", {}, make("code", {}, name), make("div", {}, bar), size);
  });
  return make("div", {}, make("h4", {}, title), make("div", { className: "bars" }, ...rows));
}

/** @param {ScannedFile[]} files */
export function sizeBars(files) {
  const total = sum(files.map(sizeOf));
  if (!total) return null;
  /** @type {Map<string, number>} */
  const byTarget = new Map();
  for (const [target, bytes] of files.flatMap((file) => Object.entries(file.bytes))) {
    byTarget.set(target, (byTarget.get(target) ?? 0) + bytes);
  }
  /** @type {[string, number][]} */
  const byFile = files.map((file) => [fileName(file.path), sizeOf(file)]);
  const rest = byFile.sort((one, other) => other[1] - one[1]).splice(MAX_BARS);
  if (rest.length) byFile.push([`${rest.length} more`, sum(rest.map(([, bytes]) => bytes))]);
  const targets = [...byTarget].sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }));
  return card(
    `${shownSize(total)} of GPU code`,
    make("div", { className: "halves" }, bars("By GPU target", targets), bars("By library", byFile)),
  );
}

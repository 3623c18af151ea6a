"use strict";
// The data holds numbers only, and the page is changed through textContent and attributes only.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const whole = (count) => count.toLocaleString("en-US");
const ratio = (part, total) => (total ? (part / total).toFixed(3) : "–");
const percent = (part, total) => `${((100 * part) / total).toFixed(1)}%`;
const place = ([x, y]) => [240 * x, 200 * (1 - y)];

function line(chart, kind, points) {
  const known = points.filter((point) => point.every(Number.isFinite));
  byId(chart).querySelector(`.${kind}`).setAttribute("points", known.map(place).join(" "));
}

function dots(chart, points) {
  const group = byId(chart).querySelector("g");
  group.replaceChildren();
  for (const { at, radius, title } of points.filter((point) => point.at.every(Number.isFinite))) {
    const dot = group.appendChild(document.createElementNS(group.namespaceURI, "circle"));
    const [cx, cy] = place(at);
    for (const [name, value] of Object.entries({ cx, cy, r: radius })) dot.setAttribute(name, value);
    dot.appendChild(document.createElementNS(group.namespaceURI, "title")).textContent = title;
  }
}

// A step counts the rows whose probability reaches its threshold. The first step has every row.
function stepsOf(series) {
  const steps = data.thresholds.map((threshold, at) => ({ threshold, hits: series.hits[at], given: series.given[at] }));
  if (series.tuned) {
    const [threshold, hits, given] = series.tuned;
    steps.push({ threshold, hits, given, tuned: true });
  }
  return steps.sort((a, b) => a.threshold - b.threshold);
}

// Ten bins. A row's probability is taken as the middle of its two steps, which are at most 0.01 apart.
function calibration(steps) {
  const bins = Array.from({ length: 10 }, () => ({ rows: 0, hits: 0, sum: 0 }));
  steps.forEach((step, at) => {
    const next = steps[at + 1] ?? { threshold: 1, hits: 0, given: 0 };
    const middle = (step.threshold + next.threshold) / 2;
    const bin = bins[Math.min(9, Math.floor(10 * middle))];
    bin.rows += step.given - next.given;
    bin.hits += step.hits - next.hits;
    bin.sum += middle * (step.given - next.given);
  });
  return bins.filter((bin) => bin.rows).map((bin) => ({
    at: [bin.sum / bin.rows, bin.hits / bin.rows],
    radius: Math.min(5, 1.5 + Math.log10(bin.rows)),
    title: `${whole(bin.hits)} of ${whole(bin.rows)} rows, at a mean probability of ${(bin.sum / bin.rows).toFixed(2)}`,
  }));
}

function showSeries() {
  const steps = stepsOf(data.series[byId("series").selectedIndex]);
  const positives = steps[0].hits;
  const negatives = steps[0].given - positives;
  const roc = (step) => [(step.given - step.hits) / negatives, step.hits / positives];
  const pr = (step) => [step.hits / positives, step.hits / step.given];
  const diagonal = [[0, 0], [1, 1]];
  const base = positives / steps[0].given;
  const bins = calibration(steps);
  const surest = steps.findLast((step) => step.given);
  line("roc", "chance", diagonal);
  line("roc", "curve", [...steps.map(roc), [0, 0]]);
  line("pr", "chance", [[0, base], [1, base]]);
  line("pr", "curve", [...steps.filter((step) => step.hits).map(pr), [0, surest.hits / surest.given]]);
  line("calibration", "chance", diagonal);
  line("calibration", "curve", bins.map((bin) => bin.at));
  dots("calibration", bins);
  if (typeof data.auc === "number") byId("roc").querySelector(".note").textContent = `AUC ${data.auc.toFixed(3)}`;

  const slider = byId("threshold");
  const tuned = steps.findIndex((step) => step.tuned);
  slider.max = steps.length - 1;
  slider.value = tuned >= 0 ? tuned : data.thresholds.indexOf(0.5);
  slider.oninput = () => {
    const step = steps[slider.value];
    const shown = step.tuned ? `${step.threshold.toFixed(3)} (the model's)` : String(step.threshold);
    const figures = {
      "threshold-value": shown,
      tp: whole(step.hits),
      fp: whole(step.given - step.hits),
      fn: whole(positives - step.hits),
      tn: whole(negatives - step.given + step.hits),
      precision: ratio(step.hits, step.given),
      recall: ratio(step.hits, positives),
      f1: ratio(2 * step.hits, step.given + positives),
    };
    for (const [id, text] of Object.entries(figures)) byId(id).textContent = text;
    slider.setAttribute("aria-valuetext", shown);
    dots("roc", [{ at: roc(step), radius: 5, title: shown }]);
    dots("pr", [{ at: pr(step), radius: 5, title: shown }]);
  };
  slider.oninput();
}

function showAnswered() {
  const steps = stepsOf(data.answered);
  const slider = byId("confidence");
  slider.max = steps.length - 1;
  slider.value = data.thresholds.indexOf(0.8);
  slider.oninput = () => {
    const { threshold, hits, given } = steps[slider.value];
    byId("confidence-value").textContent = threshold;
    slider.setAttribute("aria-valuetext", threshold);
    byId("answered").textContent = given
      ? `${whole(given)} rows (${percent(given, steps[0].given)}) get an answer, and ${percent(hits, given)} of those are right.`
      : "No row gets an answer.";
  };
  slider.oninput();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
  const compare = heading.matches(".n")
    ? (a, b) => number(a) - number(b)
    : (a, b) => text(a).localeCompare(text(b), undefined, { numeric: true });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => sign * compare(a, b)));
}

// A phrase in a script without spaces may stop inside a word. The browser has a dictionary to finish it.
function finishWords(phrase, segmenter) {
  const { before, after } = phrase.dataset;
  const text = before + phrase.textContent + after;
  const words = segmenter.segment(text);
  const end = text.length - after.length;
  const [first, last] = [words.containing(before.length), words.containing(end - 1)];
  const rest = (part) => Object.assign(document.createElement("span"), { className: "rest", textContent: part });
  phrase.prepend(rest(before.slice(first.index)));
  phrase.append(rest(text.slice(end, last.index + last.segment.length)));
}

byId("series").onchange = byId("reset").onclick = showSeries;
showSeries();
showAnswered();

if (Intl.Segmenter) {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
  for (const phrase of document.querySelectorAll("[data-before]")) finishWords(phrase, segmenter);
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = (event) => {
    if (event.key === "Enter") sortBy(heading);
  };
}

for (const box of document.querySelectorAll("input[type=search]")) {
  box.oninput = () => {
    for (const row of box.closest("section").querySelectorAll("tbody tr")) {
      row.hidden = !row.textContent.toLowerCase().includes(box.value.toLowerCase());
    }
  };
}

document.querySelector(".matrix").onmouseover = ({ target: cell, currentTarget: matrix }) => {
  if (cell.matches(".hit, .miss")) {
    const [has, given] = [cell.parentElement.cells[0], matrix.rows[0].cells[cell.cellIndex]];
    cell.title = `True: ${has.title}\nGiven: ${given.title}\nRows: ${cell.textContent.trim()}`;
  }
};

// In a notebook's frame, a link to "#part" would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  };
}

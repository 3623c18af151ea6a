"use strict";
// The data holds numbers only, and the page is changed through textContent and attributes only.
// More bins show more detail, with fewer rows in each.
const CALIBRATION_BINS = 10;
// Where the sliders start, the first only if the model has no threshold of its own. Both are in data.thresholds.
const START_THRESHOLD = 0.5;
const START_CONFIDENCE = 0.8;
// The plotting area of each chart in classes.html, and the largest dot in it.
const WIDTH = 240;
const HEIGHT = 200;
const RADIUS = 5;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data")?.textContent ?? "null");
const whole = (count) => count.toLocaleString("en-US");
const ratio = (part, total) => (total ? (part / total).toFixed(3) : "–");
const percent = (part, total) => `${((100 * part) / total).toFixed(1)}%`;
const place = ([x, y]) => [WIDTH * x, HEIGHT * (1 - y)];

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
  const steps = data.thresholds.map((threshold, at) => ({
    threshold,
    truePositives: series.truePositives[at],
    predicted: series.predicted[at],
  }));
  if (series.tuned) steps.push({ ...series.tuned, tuned: true });
  return steps.sort((a, b) => a.threshold - b.threshold);
}

// A row's probability is taken as the middle of its two steps, which are at most 0.01 apart.
function calibration(steps) {
  const bins = Array.from({ length: CALIBRATION_BINS }, () => ({ rows: 0, positives: 0, sum: 0 }));
  steps.forEach((step, at) => {
    const next = steps[at + 1] ?? { threshold: 1, truePositives: 0, predicted: 0 };
    const middle = (step.threshold + next.threshold) / 2;
    const bin = bins[Math.min(CALIBRATION_BINS - 1, Math.floor(CALIBRATION_BINS * middle))];
    bin.rows += step.predicted - next.predicted;
    bin.positives += step.truePositives - next.truePositives;
    bin.sum += middle * (step.predicted - next.predicted);
  });
  return bins.filter((bin) => bin.rows).map((bin) => ({
    at: [bin.sum / bin.rows, bin.positives / bin.rows],
    radius: Math.min(RADIUS, 1.5 + Math.log10(bin.rows)),
    title: `${whole(bin.positives)} of ${whole(bin.rows)} rows, at a mean probability of ${(bin.sum / bin.rows).toFixed(2)}`,
  }));
}

function showSeries() {
  const steps = stepsOf(data.series[byId("series").selectedIndex]);
  const positives = steps[0].truePositives;
  const negatives = steps[0].predicted - positives;
  const roc = (step) => [(step.predicted - step.truePositives) / negatives, step.truePositives / positives];
  const pr = (step) => [step.truePositives / positives, step.truePositives / step.predicted];
  const diagonal = [[0, 0], [1, 1]];
  const base = positives / steps[0].predicted;
  const bins = calibration(steps);
  const surest = steps.findLast((step) => step.predicted);
  line("roc", "chance", diagonal);
  line("roc", "curve", [...steps.map(roc), [0, 0]]);
  line("pr", "chance", [[0, base], [1, base]]);
  line("pr", "curve", [...steps.filter((step) => step.truePositives).map(pr), [0, surest.truePositives / surest.predicted]]);
  line("calibration", "chance", diagonal);
  line("calibration", "curve", bins.map((bin) => bin.at));
  dots("calibration", bins);
  if (typeof data.auc === "number") byId("roc").querySelector(".note").textContent = `AUC ${data.auc.toFixed(3)}`;

  const slider = byId("threshold");
  const tuned = steps.findIndex((step) => step.tuned);
  slider.max = steps.length - 1;
  slider.value = tuned >= 0 ? tuned : data.thresholds.indexOf(START_THRESHOLD);
  slider.oninput = () => {
    const step = steps[slider.value];
    const shown = step.tuned ? `${step.threshold.toFixed(3)} (the model's)` : String(step.threshold);
    const figures = {
      "threshold-value": shown,
      tp: whole(step.truePositives),
      fp: whole(step.predicted - step.truePositives),
      fn: whole(positives - step.truePositives),
      tn: whole(negatives - step.predicted + step.truePositives),
      precision: ratio(step.truePositives, step.predicted),
      recall: ratio(step.truePositives, positives),
      f1: ratio(2 * step.truePositives, step.predicted + positives),
    };
    for (const [id, text] of Object.entries(figures)) byId(id).textContent = text;
    slider.setAttribute("aria-valuetext", shown);
    dots("roc", [{ at: roc(step), radius: RADIUS, title: shown }]);
    dots("pr", [{ at: pr(step), radius: RADIUS, title: shown }]);
  };
  slider.oninput();
}

function showAnswered() {
  const steps = stepsOf(data.answered);
  const slider = byId("confidence");
  slider.max = steps.length - 1;
  slider.value = data.thresholds.indexOf(START_CONFIDENCE);
  slider.oninput = () => {
    const { threshold, truePositives: right, predicted: answered } = steps[slider.value];
    byId("confidence-value").textContent = threshold;
    slider.setAttribute("aria-valuetext", threshold);
    byId("answered").textContent = answered
      ? `${whole(answered)} rows (${percent(answered, steps[0].predicted)}) get an answer, and ${percent(right, answered)} of those are right.`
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

function describeCell({ target: cell, currentTarget: matrix }) {
  if (cell.matches(".right, .wrong")) {
    const [truth, predicted] = [cell.parentElement.cells[0], matrix.rows[0].cells[cell.cellIndex]];
    cell.title = `True: ${truth.title}\nGiven: ${predicted.title}\nRows: ${cell.textContent.trim()}`;
  }
}

// The page for a number has no curves and no matrix.
if (data) {
  byId("series").onchange = byId("reset").onclick = showSeries;
  showSeries();
  showAnswered();
  document.querySelector(".matrix").onmouseover = describeCell;
}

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

// In a notebook's frame, a link to "#part" would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  };
}

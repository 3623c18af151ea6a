// Names and texts go into the page as text nodes. The one piece of markup is /explain's, which is escaped.

// The likeliest ones, so that the explanation below them stays in view.
const MOST_CLASSES = 8;
const DIGITS = 5;
const byId = (id) => document.getElementById(id);
let latest = 0;

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function post(path, body, accept) {
  const headers = { "Content-Type": "application/json", Accept: accept };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.detail ?? `The server answered with status ${response.status}.`);
  }
  return response;
}

const rounded = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: DIGITS });

function inWords(label) {
  if (ofANumber) return rounded(label);
  if (label?.constructor !== Object) return [label].flat().join(", ");
  const parts = Object.entries(label).filter(([, value]) => value !== null);
  return parts.map(([name, value]) => `${name}: ${value}`).join(", ");
}

function showPrediction(row, { label, probabilities = {}, low, high }, warnings) {
  byId("label").textContent = inWords(label) || "No label";
  byId("range").hidden = low === undefined;
  if (low !== undefined) byId("range").textContent = `Its interval is ${rounded(low)} to ${rounded(high)}.`;
  byId("warnings").replaceChildren(...warnings.map((warning) => make("li", {}, warning)));
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
  const lines = likeliest.map(([name, value]) =>
    make(
      "button",
      { title: "Explain this class", onclick: () => ask(row, name) },
      make("bdi", {}, name),
      make("progress", { value }),
      make("span", {}, `${(100 * value).toFixed(1)}%`),
    ),
  );
  byId("classes").replaceChildren(...lines);
  byId("answer").hidden = false;
}

// Without a class, this is a new row. An answer that a later question has overtaken is dropped.
async function ask(row, of) {
  const turn = ++latest;
  byId("problem").textContent = "";
  byId("why").replaceChildren();
  try {
    if (of === undefined) {
      byId("answer").hidden = true;
      const interval = ofANumber && byId("interval").value ? byId("interval").valueAsNumber : undefined;
      const { predictions, warnings } = await (await post("predict", { rows: [row], interval }, "application/json")).json();
      if (turn !== latest) return;
      showPrediction(row, predictions[0], warnings);
    }
    for (const line of byId("classes").children) line.ariaPressed = line.firstChild.textContent === of;
    const why = await (await post("explain", { rows: [row], class: of }, "text/html")).text();
    if (turn === latest) byId("why").innerHTML = why;
  } catch (error) {
    if (turn === latest) byId("problem").textContent = error.message;
  }
}

const model = await (await fetch("health")).json();
const ofANumber = !model.classes.length;
byId("wanted").hidden = !ofANumber;
byId("name").textContent = model.label;
document.title = `textstack: ${model.label}`;
const fields = model.columns.map(({ name, role, required }) => {
  const hint = role === "date" ? "2024-12-31" : "";
  const field = role === "text" ? make("textarea", { rows: 3 }) : make("input", { placeholder: hint });
  field.dir = "auto";
  const about = make("small", {}, required ? role : `${role}, optional`);
  byId("fields").append(make("label", { className: role }, make("bdi", {}, name), " ", about, field));
  return { name, required, field };
});
byId("row").onsubmit = (event) => {
  event.preventDefault();
  // An untouched field says that the value is not known, which differs from a cell that is known to be empty.
  const given = fields.filter(({ required, field }) => required || field.value.trim());
  ask(Object.fromEntries(given.map(({ name, field }) => [name, field.value])));
};
byId("row").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("row").requestSubmit();
};
byId("send").disabled = false;
fields[0].field.focus();

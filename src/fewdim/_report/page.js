"use strict";
// What moves on a page. Users' text stays in the markup, and is only ever copied as text.

const CURVE_POINTS = 25;
// Milliseconds of work on the curves, after which the browser gets a turn.
const TURN = 12;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const number = text => (text === "" ? NaN : Number(text));

// As `figure` in words.py: digits enough to show a hundredth of the spread.
function figure(value, spread, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (spread && size > spread) {
    digits = Math.max(digits, Math.min(Math.ceil(Math.log10(size / spread)) + 2, 15));
  }
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = size >= Math.max(1e7, 10 ** digits) || (size > 0 && size < 1e-4);
  return isExtreme ? rounded.toExponential() : String(rounded);
}

// The operations of program.py, on rows of numbers. Each has a loop of its own, which makes it fast.
const OPERATIONS = {
  add(y, a, b) { for (let i = 0; i < y.length; i++) y[i] = a[i] + b[i]; },
  subtract(y, a, b) { for (let i = 0; i < y.length; i++) y[i] = a[i] - b[i]; },
  multiply(y, a, b) { for (let i = 0; i < y.length; i++) y[i] = a[i] * b[i]; },
  divide(y, a, b) { for (let i = 0; i < y.length; i++) y[i] = a[i] / b[i]; },
  abs(y, a) { for (let i = 0; i < y.length; i++) y[i] = Math.abs(a[i]); },
  exp(y, a) { for (let i = 0; i < y.length; i++) y[i] = Math.exp(a[i]); },
  log(y, a) { for (let i = 0; i < y.length; i++) y[i] = Math.log(a[i]); },
  equal(y, a, b) { for (let i = 0; i < y.length; i++) y[i] = a[i] === b[i] ? 1 : 0; },
  isnan(y, a) { for (let i = 0; i < y.length; i++) y[i] = Number.isNaN(a[i]) ? 1 : 0; },
  where(y, a, b, c) { for (let i = 0; i < y.length; i++) y[i] = a[i] ? b[i] : c[i]; },
  hypot(y, a, b) {
    for (let i = 0; i < y.length; i++) {
      const square = a[i] * a[i] + b[i] * b[i]; // Math.hypot is slow, but never overflows
      y[i] = square > 1e-300 && square < 1e300 ? Math.sqrt(square) : Math.hypot(a[i], b[i]);
    }
  },
  // The matrix is held column by column.
  matmul(y, a, matrix) {
    for (let j = 0, size = a.length; j < y.length; j++) {
      let sum = 0;
      for (let i = 0, start = j * size; i < size; i++) sum += a[i] * matrix[start + i];
      y[j] = sum;
    }
  },
  take(y, positions, ...rows) {
    const joined = rows.length > 1 ? rows.flatMap(row => Array.from(row)) : rows[0];
    for (let i = 0; i < y.length; i++) y[i] = joined[positions[i]];
  },
  greatest(y, a) { y[0] = a.reduce((most, x) => Math.max(most, x)); },
  repeat(y, a) { y.fill(a[0]); },
};

// A function from a point to the program's results. It can stop once it has the one that is named.
function compile(program, width) {
  const bytes = text => Uint8Array.from(atob(text), sign => sign.charCodeAt(0));
  const rows = { ...program.constants.map(text => new Float64Array(bytes(text).buffer)) };
  rows[program.x] = new Float64Array(width);
  const steps = program.steps.map(([name, size, kind, operands]) => (
    [OPERATIONS[kind], (rows[name] = new Float64Array(size)), operands.map(key => rows[key])]
  ));
  const results = Object.fromEntries(
    Object.entries(program.results).map(([result, name]) => [result, rows[name]]),
  );
  return (point, last) => {
    rows[program.x].set(point);
    for (const [operation, y, operands] of steps) {
      operation(y, ...operands);
      if (y === results[last]) break;
    }
    return results;
  };
}

// An input's field, slider and curve. A place runs from 0 to 1 along the last two.
class Control {
  constructor(box) {
    this.box = box;
    this.field = box.querySelector(".entry");
    this.slider = box.querySelector("[type=range]");
    for (const name of ["at", "low", "high", "step"]) this[name] = Number(box.dataset[name]);
    this.scale = "log" in box.dataset ? [Math.log, Math.exp] : [Number, Number];
    const options = all("option", box).map(option => number(option.value));
    const count = Math.min(CURVE_POINTS, Number(this.slider?.max) + 1);
    const evenly = (_, i) => this.valueAt(i / (count - 1 || 1));
    this.stops = this.slider ? Array.from({ length: count }, evenly) : options;
  }

  valueAt(place) {
    const [to, from] = this.scale, { low, high, step } = this;
    const value = from(to(low) + place * (to(high) - to(low)));
    if (step) return Number((low + Math.round((value - low) / step) * step).toPrecision(14));
    return Number(figure(value, (to === Math.log ? value * to(high / low) : high - low) / 10, 3));
  }

  placeOf(value) {
    const [to] = this.scale, { low, high, stops } = this;
    if (this.slider) return (to(value) - to(low)) / (to(high) - to(low)) || 0;
    return (stops.findIndex(stop => Object.is(stop, value)) + 0.5) / stops.length;
  }

  followSlider() {
    this.field.value = this.valueAt(this.slider.value / this.slider.max || 0);
  }

  followField() {
    if (this.slider) this.slider.value = this.placeOf(number(this.field.value)) * this.slider.max;
  }
}

// Sets the section going, and returns a function that moves it to a point.
function whatIf(section) {
  const controls = all(".control", section).map(box => new Control(box));
  const inOrder = [...controls].sort((a, b) => a.at - b.at);
  const programs = JSON.parse(section.querySelector("script").textContent);
  const models = programs.map(program => compile(program, controls.length));
  const tiles = all(".tile", section), caution = section.querySelector(".caution");
  const likeliest = section.querySelector("#likeliest");
  const text = (x, spread) => (likeliest && x >= 0 ? `${(100 * x).toFixed(1)}%` : figure(x, spread));
  // Each tile's model, and its place among that model's outputs.
  const sources = models.flatMap(model => [...model([]).value].map((_, at) => ({ model, at })));
  let point, answers, view, isStale = false, isDrawing = false;

  function answer() {
    point = inOrder.map(control => number(control.field.value));
    const results = models.map(model => model(point));
    answers = results.flatMap(({ value, lower = [], upper = [] }) => (
      [...value].map((x, at) => ({ value: x, lower: lower[at], upper: upper[at] }))
    ));
    answers.forEach(({ value, lower, upper }, k) => {
      const tile = tiles[k], width = Math.max(upper - lower, tile.dataset.finest);
      tile.querySelector("b").textContent = text(value, width);
      const interval = `${text(lower, width)} to ${text(upper, width)}`;
      tile.querySelector(".interval").textContent = lower === undefined ? "" : interval;
      if (!("lower" in tile.dataset)) return;
      const [least, most] = [lower ?? value, upper ?? value];
      const isOutside = most < tile.dataset.lower || least > tile.dataset.upper;
      const isWithin = least >= tile.dataset.lower && most <= tile.dataset.upper;
      tile.querySelector("em").textContent = isWithin ? "met" : isOutside ? "not met" : "in doubt";
      tile.classList.toggle("outside", isOutside);
    });
    const values = answers.map(({ value }) => value);
    const first = tiles[values.indexOf(Math.max(...values))];
    if (likeliest) likeliest.textContent = first?.querySelector("span").textContent ?? "–";
    const warning = results[0].unlike?.[0] ? caution.dataset.unlike : "";
    const message = first ? warning : "The model cannot take these values.";
    if (caution.textContent !== message) caution.textContent = message;
    for (const { slider, field } of controls) slider?.setAttribute("aria-valuetext", field.value);
    draw();
  }

  // A pass that has begun is finished, so that the curves keep up with a slider that never rests.
  async function draw() {
    isStale = true;
    if (isDrawing) return;
    isDrawing = true;
    while (isStale) {
      isStale = false;
      const k = tiles.findIndex(tile => tile.querySelector("input").checked);
      const { model, at } = sources[k], here = point, now = answers[k], curves = new Map();
      let since = performance.now();
      for (const control of controls.filter(({ box }) => !box.closest("details:not([open])"))) {
        const valueAt = x => model(here.map((own, i) => (i === control.at ? x : own)), "value");
        curves.set(control, control.stops.map(x => valueAt(x).value[at]));
        if (performance.now() - since > TURN) {
          await new Promise(resolve => setTimeout(resolve));
          since = performance.now();
        }
      }
      paint(curves, here, now, tiles[k]);
    }
    isDrawing = false;
  }

  // All curves share one scale, which only grows while it is of the same output.
  function paint(curves, here, now, tile) {
    const to = "log" in tile.dataset ? Math.log : Number;
    const seen = [...curves.values(), view?.tile === tile ? [view.low, view.high] : []];
    const ys = seen.flat().filter(y => Number.isFinite(to(y)));
    const [low, high] = [Math.min, Math.max].map(end => ys.reduce((a, b) => end(a, b), ys[0]));
    view = { tile, low, high };
    const height = y => 82 - 64 * (high > low ? (to(y) - to(low)) / (to(high) - to(low)) : 0.5);
    const stroke = (...pairs) => {
      const places = pairs.map(([x, y]) => [100 * x, Math.min(Math.max(height(y), -999), 999)]);
      return places.flat().every(Number.isFinite) ? `M${places.join("L")}h0` : "";
    };
    const limits = [tile.dataset.lower, tile.dataset.upper].map(Number).filter(Number.isFinite);
    for (const [control, curve] of curves) {
      const pairs = curve.map((y, i) => [control.placeOf(control.stops[i]), y]);
      const x = control.placeOf(here[control.at]);
      const shapes = [
        limits.map(y => stroke([0, y], [1, y])).join(""),
        control.slider ? stroke(...pairs) : pairs.map(pair => stroke(pair)).join(""),
        stroke([x, now.lower], [x, now.upper]),
        stroke([x, now.value]),
      ];
      all("path", control.box).forEach((path, i) => path.setAttribute("d", shapes[i]));
      all(".curve small", control.box).forEach((label, i) => {
        label.textContent = likeliest ? text([high, low][i]) : figure([high, low][i], high - low, 3);
      });
    }
  }

  function moveTo(start) {
    inOrder.forEach(({ field }, at) => (field.dataset.start = start[at]));
    reset();
  }

  function reset() {
    for (const control of controls) {
      control.field.value = control.field.dataset.start;
      control.followField();
    }
    view = undefined;
    answer();
  }

  for (const control of controls) {
    control.slider?.addEventListener("input", () => control.followSlider());
    control.field.addEventListener("input", () => control.followField());
  }
  section.addEventListener("input", answer);
  section.addEventListener("toggle", draw, true);
  section.querySelector("button").addEventListener("click", reset);
  section.querySelector("fieldset").disabled = false;
  reset();
  return moveTo;
}

// Each option of the menu stands for a row of the front's table, whose cells fill the design's.
function front(section, moveTo) {
  const menu = section.querySelector("select"), picture = section.querySelector(".chooser");
  const rows = all("#front tbody tr");
  function show() {
    const row = rows[menu.selectedIndex], { x, y, point } = menu.selectedOptions[0].dataset;
    for (const cell of all("[data-column]", section)) {
      cell.textContent = row.cells[cell.dataset.column].textContent;
    }
    for (const other of rows) other.classList.toggle("chosen", other === row);
    Object.assign(picture.querySelector("span").style, { left: `${x}%`, top: `${y}%` });
    if (point) moveTo(point.split(","));
  }
  function choose(index) {
    menu.selectedIndex = index;
    show();
  }
  picture.addEventListener("click", event => {
    const box = picture.getBoundingClientRect();
    const distances = all("option", menu).map(({ dataset: { x, y } }) => Math.hypot(
      box.left + (box.width * x) / 100 - event.clientX,
      box.top + (box.height * y) / 100 - event.clientY,
    ));
    choose(distances.indexOf(Math.min(...distances)));
  });
  rows.forEach((row, index) => row.addEventListener("click", () => choose(index)));
  menu.addEventListener("change", show);
  menu.disabled = false;
  show();
}

// Numbers come before words, and empty cells last in either direction.
function sortable(table) {
  const headers = all("thead th", table), body = table.tBodies[0];
  const words = new Intl.Collator(undefined, { numeric: true });
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const keyed = [...body.rows].map(row => [row.cells[column].textContent, row]);
      keyed.sort(([a], [b]) => (
        !a - !b || isNaN(a) - isNaN(b) || sign * (isNaN(a) ? words.compare(a, b) : a - b)
      ));
      body.replaceChildren();
      for (const [, row] of keyed) body.append(row);
    });
  });
}

document.body.classList.add("live");
const [moveTo] = all("#what-if").map(whatIf);
for (const section of all("#trade-off")) front(section, moveTo);
all("table.sorts").forEach(sortable);

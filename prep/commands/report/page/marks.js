// Marks, and the file of corrections that they make. Users' text comes from attributes and from JSON, and
// goes back into the page only as text.
//
// A correction is [action, path, other]. Those that exclude each other share a slot, such as `keep` and
// `drop` of one image, and a mark takes the place of whatever its slot held.
"use strict";

const $ = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const given = JSON.parse($("given").textContent);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// What is marked

function slotOf([action, path, other]) {
  if (action.endsWith("match")) return JSON.stringify(["pair", ...[path, other].sort()]);
  return JSON.stringify([action === "label" ? "label" : "fate", path]);
}

const inForce = new Map();
for (const [action, path, other] of given.in_force) {
  const slot = slotOf([action, path, other]);
  const earlier = action === "label" && inForce.get(slot); // several labels may have a line each
  inForce.set(slot, [action, path, earlier ? `${earlier[2]}|${other}` : other]);
}
const changes = new Map(); // by slot: the new correction, or null where one in force is taken back
const undoable = [];
let downloaded = "[]";

const current = (slot) => (changes.has(slot) ? changes.get(slot) : inForce.get(slot)) ?? null;
const meaning = (line) => line && (line[0] === "label" ? [line[0], line[2]] : line[0]);
const holds = (line) => same(meaning(current(slotOf(line))), meaning(line));

function put(slot, line) {
  if (same(meaning(line), meaning(inForce.get(slot) ?? null))) changes.delete(slot);
  else changes.set(slot, line);
  show();
}

function change(slot, line) {
  undoable.push([slot, current(slot)]);
  put(slot, line);
}

const toggle = (line) => change(slotOf(line), holds(line) ? null : line);
const undo = () => undoable.length && put(...undoable.pop());

// The file

function cell(text) {
  const safe = new RegExp(given.number).test(text) ? text : text.replace(new RegExp(given.formula, "g"), "$1'$2");
  return `"${safe.replaceAll('"', '""')}"`;
}

// The name follows from the content. A browser would number a second `corrections.csv`, and the command
// would then name the first.
function file() {
  const lines = [...given.in_force.filter((line) => !changes.has(slotOf(line))), ...changes.values()].filter(Boolean);
  const text = ["\ufeffaction,path,other", ...lines.map((line) => line.map(cell).join(",")), ""].join("\n");
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return { lines, text, name: `corrections-${(hash >>> 0).toString(36)}.csv` };
}

function download() {
  const { text, name } = file();
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  downloaded = JSON.stringify([...changes]);
}

// Showing it

const tiles = all(".tile[data-path]");
let chosen = null;

const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent, ...more });
const lineOf = ({ dataset }) => [dataset.action, dataset.path, dataset.other ?? ""];
const about = (tile, action) => [action, tile.dataset.path, ""];

function show() {
  for (const tile of tiles) {
    const slots = ["drop", "label"].map((action) => slotOf(about(tile, action)));
    const words = slots.filter((slot) => changes.has(slot)).map(current).map((line) => {
      if (!line) return "taken back";
      return line[0] === "label" ? `${line[2] === tile.dataset.label ? "✓" : "→"} ${line[2]}` : line[0];
    });
    if (words.length) tile.firstElementChild.dataset.marked = words.join(", ");
    else delete tile.firstElementChild.dataset.marked;
  }
  showChosen();
  for (const button of all("button[data-path]")) button.setAttribute("aria-pressed", holds(lineOf(button)));
  $("undo").disabled = !undoable.length;
  $("finish").textContent = changes.size ? `Save ${counted(changes.size, "mark")}…` : "Corrections…";
  $("finish").classList.toggle("primary", changes.size > 0);
  if ($("summary").open) showSummary();
}

function showChosen() {
  $("hint").hidden = Boolean(chosen);
  $("chosen").hidden = !chosen;
  if (!chosen) return;
  const { path, can, label } = chosen.dataset;
  const allowed = (action) => can.split(" ").includes(action) || inForce.get(slotOf(about(chosen, action)))?.[0] === action;
  $("chosen-path").textContent = path;
  for (const button of all("button[data-action]", $("chosen"))) {
    button.dataset.path = path;
    button.hidden = !allowed(button.dataset.action);
  }
  $("relabel").hidden = !allowed("label");
  $("label").value = current(slotOf(about(chosen, "label")))?.[2] ?? "";
  $("label").placeholder = label || (chosen.querySelector("rect") ? "OLD=NEW" : "no label");
}

function showSummary() {
  const { lines, name } = file();
  const item = (slot, [action, path, other], verb, next) => {
    const onclick = () => change(slot, next);
    const made = element("li", "");
    made.append(element("button", verb, { onclick }), element("b", action), ...[path, other].map((text) => element("bdi", text)));
    return made;
  };
  const marks = [...changes].map(([slot, line]) =>
    item(slot, line ?? [`no more: ${inForce.get(slot)[0]}`, ...inForce.get(slot).slice(1)], "Undo", inForce.get(slot) ?? null));
  const carried = [...inForce].filter(([slot]) => !changes.has(slot));
  $("marks").replaceChildren(...marks);
  $("no-marks").hidden = marks.length > 0;
  $("carried").hidden = !carried.length;
  $("carried-count").textContent = counted(carried.length, "correction");
  $("carried-list").replaceChildren(...carried.slice(0, 500).map(([slot, line]) => item(slot, line, "Take back", null)));
  $("download").disabled = !lines.length;
  $("file-name").textContent = lines.length || !inForce.size ? `~/Downloads/${name}` : "none";
  if (!lines.length && inForce.size) downloaded = JSON.stringify([...changes]);
}

// Mouse and keyboard

function choose(tile) {
  chosen?.classList.remove("chosen");
  chosen = tile;
  chosen?.classList.add("chosen");
  show();
}

// A class is taken in any case, or by the start of its name if that fits one class alone.
function classMeant(text) {
  if (given.classes.includes(text)) return text;
  const plain = text.trim().toLowerCase();
  const fitting = (fits) => given.classes.filter((known) => fits(known.toLowerCase()));
  const ways = [fitting((known) => known === plain), fitting((known) => known.startsWith(plain))];
  return ways.find((names) => names.length === 1)?.[0];
}

function relabel() {
  const input = $("label");
  const typed = input.value.trim();
  const pieces = classMeant(input.value) ? [input.value] : typed.split(/([|=])/); // `a|b`, `OLD=NEW`
  const meant = pieces.map((piece, at) => (at % 2 || !given.classes.length ? piece : classMeant(piece)));
  const unknown = pieces.filter((_, at) => meant[at] === undefined);
  if (typed && unknown.length && input.dataset.asked !== typed) {
    input.dataset.asked = typed;
    input.setCustomValidity(`“${unknown[0]}” is not one class. Press Enter again to make it a new one.`);
    input.reportValidity();
    return;
  }
  const label = pieces.map((piece, at) => meant[at] ?? piece).join("");
  change(slotOf(about(chosen, "label")), typed ? ["label", chosen.dataset.path, label] : null);
  chosen.focus();
}

// The next tile in the page's order, or the nearest one above or below.
function neighbour(key) {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
  const at = tiles.indexOf(chosen);
  const onward = step > 0 ? tiles.slice(at + 1) : tiles.slice(0, at).reverse();
  if (key === "ArrowLeft" || key === "ArrowRight") return onward[0];
  const from = chosen.getBoundingClientRect();
  const distance = (tile) => {
    const to = tile.getBoundingClientRect();
    const down = (to.top - from.top) * step;
    return down < from.height / 2 ? Infinity : 4 * down + Math.abs(to.left - from.left);
  };
  const distances = onward.map(distance);
  return onward[distances.indexOf(Math.min(...distances))];
}

document.addEventListener("focusin", ({ target }) => target.matches(".tile[data-path]") && choose(target));

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-path]");
  if (!button) return;
  toggle(lineOf(button));
  // The keys then act on this card, and not on an image that may be far out of sight.
  if (!button.closest("article")?.contains(chosen)) button.closest("article")?.querySelector(".tile")?.focus({ preventScroll: true });
});

// Whether the key means anything here. One on the chosen image's card comes before one in the bar.
function act(key, isRepeat) {
  const places = [chosen?.closest("article"), $("bar")].filter(Boolean);
  const control = places.flatMap((place) => all("[data-key]", place)).find((one) => one.dataset.key === key && one.getClientRects().length);
  if (control === $("label")) {
    control.focus();
    control.select();
  } else if (control) {
    if (!isRepeat) control.click();
  } else if (chosen && key.startsWith("Arrow")) {
    neighbour(key)?.focus();
  } else if (chosen && key === "Escape") {
    chosen.blur();
    choose(null);
  } else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isPlain = !(event.altKey || event.ctrlKey || event.metaKey || $("summary").open);
  if (event.target === $("label")) {
    if (key === "Enter" && !event.isComposing) relabel();
    if (key === "Escape") chosen.focus();
  } else if (key === "z") undo();
  else if (isPlain && act(key, event.repeat)) event.preventDefault();
});

$("label").addEventListener("input", () => $("label").setCustomValidity(""));
$("set-label").onclick = () => ($("label").value || current(slotOf(about(chosen, "label"))) ? relabel() : $("label").focus());
$("undo").onclick = undo;
$("download").onclick = download;
$("close").onclick = () => $("summary").close();
$("finish").onclick = () => {
  showSummary();
  $("summary").showModal();
};
addEventListener("beforeunload", (event) => changes.size && JSON.stringify([...changes]) !== downloaded && event.preventDefault());

$("classes-known").append(...given.classes.map((value) => element("option", "", { value })));
for (const tile of tiles) tile.tabIndex = 0;
document.body.classList.add("scripted");
show();

// Selecting lines, with the mouse or the keyboard. A line is named by its side and number, as in ["new", 12].
// When the user asks to comment on the selection, its file gets the event `lines:chosen`.
import { fileOf, remember, review, showMore } from "./files.js";

const NUMBER = ".lines td:is(.old, .new)";
let anchor = null, head = null, isDragging = false; // the cells at which the selection began and ends

export const lineOf = (cell) => [cell.matches(".old") ? "old" : "new", Number(cell.textContent)];
export const cellOf = (file, [side, number]) =>
  [...file.querySelectorAll(`td.${side}`)].find((cell) => cell.textContent === String(number));
export const hashOf = (file, first, last) => `#${file}-${[...new Set([first.join(""), last.join("")])].join("-")}`;

const numbersIn = (row) => [...row.querySelectorAll("td:is(.old, .new):not(:empty)")];
const isSplit = (cell) => Boolean(cell.closest(".split"));

/** Return the cell that names a row's line: that of `side` if the row has one, or else the other. */
function numberIn(row, side) {
  const cells = numbersIn(row);
  return cells.find((cell) => cell.matches(`.${side}`)) ?? cells[0];
}

/** Return the cells of code from one number's cell to another's. */
export function codeBetween(first, last) {
  const rows = [...first.closest("table").rows].slice(first.parentNode.rowIndex, last.parentNode.rowIndex + 1);
  const sides = [...new Set([lineOf(first)[0], lineOf(last)[0]])];
  const numbers = rows.flatMap((row) => numbersIn(row).filter((cell) => sides.includes(lineOf(cell)[0])));
  const codeOf = (cell) => (isSplit(cell) ? cell.nextElementSibling : cell.parentNode.lastElementChild);
  return [...new Set(numbers.map(codeOf))];
}

const ends = () => (anchor.parentNode.rowIndex > head.parentNode.rowIndex ? [head, anchor] : [anchor, head]);

export function select(cell, extend = false) {
  if (!extend || anchor?.closest("table") !== cell.closest("table")) anchor = cell;
  head = cell;
  for (const each of review.querySelectorAll(".selected")) each.classList.remove("selected");
  for (const each of codeBetween(...ends())) each.classList.add("selected");
  makeReachable(cell);
}

export function focusOn(cell) {
  select(cell);
  cell.focus();
}

/** Make this the one number of its table at which Tab stops. */
function makeReachable(cell) {
  cell.closest("table").querySelector("td[tabindex='0']")?.setAttribute("tabindex", "-1");
  const [side, number] = lineOf(cell);
  cell.tabIndex = 0;
  cell.ariaLabel = `${side === "old" ? "Old line" : "Line"} ${number}`;
}

function choose() {
  const [first, last] = ends();
  remember({}, hashOf(fileOf(first).id, lineOf(first), lineOf(last)));
  first.dispatchEvent(new CustomEvent("lines:chosen", { bubbles: true, detail: { first, last } }));
}

function numberAt(target) {
  const cell = target.closest?.(NUMBER);
  return cell && (isSplit(cell) ? cell.textContent && cell : numberIn(cell.parentNode, "new"));
}

review?.addEventListener("mousedown", (event) => {
  const cell = event.button === 0 && numberAt(event.target);
  if (!cell) return;
  event.preventDefault(); // or Shift would select text
  select(cell, event.shiftKey);
  isDragging = true;
});
review?.addEventListener("mouseover", ({ target }) => {
  const row = isDragging && target.closest("tr");
  if (!row || row.closest("table") !== anchor.closest("table")) return;
  const cell = numberIn(row, isSplit(anchor) ? lineOf(anchor)[0] : "new");
  if (cell) select(cell, true);
});
document.addEventListener("mouseup", () => {
  if (isDragging) choose();
  isDragging = false;
});

function neighbour(cell, key) {
  if (key === "ArrowLeft" || key === "ArrowRight") return numberIn(cell.parentNode, key === "ArrowLeft" ? "old" : "new");
  const step = key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling";
  for (let row = cell.parentNode[step]; row; row = row[step]) {
    const next = numberIn(row, isSplit(cell) ? lineOf(cell)[0] : "new");
    if (next) return next;
  }
  return cell;
}

review?.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const entry = target.matches(".file[open] > summary") && fileOf(target).querySelector("td[tabindex='0']");
  if (entry && key === "ArrowDown") focusOn(entry);
  else if (!target.matches(NUMBER)) return;
  else if (key.startsWith("Arrow")) {
    if (target !== head) select(target);
    select(neighbour(target, key), event.shiftKey);
    head.focus();
  } else if (key === "c" || key === "Enter") {
    if (target !== head) select(target);
    choose();
  } else return;
  event.preventDefault();
});

review?.addEventListener("click", async ({ target, detail: clicks }) => {
  const button = target.closest("[data-show], [data-full]");
  if (!button) return;
  const file = fileOf(button), range = button.dataset.show;
  await showMore(file, { range, full: !range });
  const line = range && cellOf(file, ["new", parseInt(range.slice("new".length))]);
  if (!clicks) line ? focusOn(line) : file.querySelector("summary").focus(); // the button that had the focus is gone
});

function prepareTables() {
  for (const table of document.querySelectorAll(".lines:not([data-is-ready])")) {
    const row = table.querySelector("td:is(.old, .new):not(:empty)")?.parentNode;
    if (row) makeReachable(numberIn(row, "new"));
    table.dataset.isReady = "";
  }
}

document.addEventListener("page:updated", prepareTables);
prepareTables();

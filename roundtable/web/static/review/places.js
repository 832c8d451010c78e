// Going to a place in a diff whose files load late: the one in the address, or the one before a reload.
// An address ends in #file-ID, and may go on with a line (-new12), a range (-old3-new5) or a finding (-fID).
import { fileInView, idOf, loadFile, remember, review, showMore } from "./files.js";
import { cellOf, select } from "./lines.js";

const PLACE = /^#file-(\w+)(?:-(f\w+)|-(old|new)(\d+)(?:-(old|new)(\d+))?)?$/;
const CONTEXT = 3;
let realign = null;

/** Return the cells of some lines of a file, after unfolding them if need be. */
export async function unfold(file, lines) {
  for (const [side, number] of lines.filter((line) => !cellOf(file, line))) {
    await showMore(file, { range: `${side}${Math.max(number - CONTEXT, 1)}-${number + CONTEXT}` });
    if (!cellOf(file, [side, number]) && file.querySelector("[data-full]")) await showMore(file, { full: true });
  }
  return lines.map((line) => cellOf(file, line));
}

/** Scroll with `align` now, and again as other files load and change the heights, until the user takes over. */
function holdWith(align) {
  realign = align;
  align();
  markInTree();
}

async function goTo(hash) {
  const [, id, finding, side, number, lastSide = side, lastNumber = number] = PLACE.exec(hash) ?? [];
  const file = id && (await loadFile(id));
  if (!file) return;
  [file.open, file.hidden] = [true, false];
  const [first, last] = side ? await unfold(file, [[side, Number(number)], [lastSide, Number(lastNumber)]]) : [];
  const card = file.querySelector(`[data-anchor="${finding}"]`);
  if (card) card.open = true;
  if (first && last) [select(first), select(last, true)];
  const target = card?.querySelector("summary") ?? (first && last);
  holdWith(() => (target ?? file).scrollIntoView({ block: target ? "center" : "start" }));
  (target ?? file.querySelector("summary")).focus({ preventScroll: true });
}

async function goBackTo({ id, top }) {
  const file = await loadFile(id);
  if (file) holdWith(() => scrollBy(0, file.getBoundingClientRect().top - top));
}

function markInTree() {
  review.querySelector("#tree [aria-current]")?.removeAttribute("aria-current");
  review.querySelector(`#tree [href="#${fileInView()?.id}"]`)?.setAttribute("aria-current", "true");
}

function notePlace() {
  const file = !realign && fileInView();
  if (file) remember({ place: { id: idOf(file), top: file.getBoundingClientRect().top } });
  markInTree();
}

function arrive() {
  realign = () => {};
  return history.state?.place ? goBackTo(history.state.place) : goTo(location.hash);
}

if (review) {
  history.scrollRestoration = "manual"; // a height in pixels means nothing before the files have loaded
  addEventListener("popstate", arrive);
  addEventListener("scrollend", notePlace);
  for (const input of ["wheel", "pointerdown", "keydown"]) addEventListener(input, () => (realign = null), { passive: true });
  document.addEventListener("page:updated", () => realign?.());
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#file-']");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    history[link.hash === location.hash ? "replaceState" : "pushState"]({ ...history.state, place: null }, "", link.hash);
    arrive();
  });
  arrive();
}

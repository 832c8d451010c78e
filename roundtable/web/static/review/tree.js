// Moving among files, filtering them, and marking them as viewed. A mark lasts until its file changes.
import { fileInView, fileOf, review } from "./files.js";

const key = `viewed:${review?.dataset.subject}`;
const viewed = () => JSON.parse(localStorage.getItem(key)) ?? {};
const markOf = (file) => `${file.id}:${file.dataset.version}`;
const filter = document.getElementById("filter");

function update() {
  const marks = viewed(), wanted = filter.value.trim().toLowerCase();
  const files = [...review.querySelectorAll(".file")];
  const links = new Map([...review.querySelectorAll("#tree a")].map((link) => [link.hash.slice(1), link]));
  for (const file of files) {
    const box = file.querySelector(".viewed input"), isViewed = markOf(file) in marks;
    if (box.checked !== isViewed) [box.checked, file.open] = [isViewed, !isViewed];
    file.hidden = !file.querySelector(".path").textContent.toLowerCase().includes(wanted);
    links.get(file.id)?.classList.toggle("is-viewed", isViewed);
    links.get(file.id)?.parentNode.toggleAttribute("hidden", file.hidden);
  }
  const count = files.filter((file) => markOf(file) in marks).length;
  document.getElementById("progress").textContent = count ? `${count} of ${files.length} viewed` : "";
  document.getElementById("no-match").hidden = files.some((file) => !file.hidden);
}

function goToNeighbour(current, step) {
  const files = [...review.querySelectorAll(".file:not([hidden])")];
  const next = current ? files[files.indexOf(current) + step] : fileInView();
  next?.querySelector("summary").focus({ preventScroll: true });
  next?.scrollIntoView();
}

if (filter) {
  document.getElementById("tree-pane").open = matchMedia("(min-width: 60rem)").matches;
  filter.addEventListener("input", update);
  filter.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or it would also fold the file that gets the focus
    review.querySelector("#tree li:not([hidden]) > a")?.click();
  });
  review.addEventListener("change", ({ target }) => {
    if (!target.closest(".viewed")) return;
    const file = fileOf(target), marks = { ...viewed(), [markOf(file)]: target.checked || undefined };
    localStorage.setItem(key, JSON.stringify(marks));
    file.open = !target.checked;
    file.querySelector("summary").focus();
    update();
  });
  document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (ctrlKey || metaKey || altKey || target.matches("textarea, #filter, dialog *")) return;
    if (key === "v") fileOf(target)?.querySelector(".viewed input").click();
    else if (key === "j" || key === "k") goToNeighbour(fileOf(target), key === "j" ? 1 : -1);
  });
  document.addEventListener("page:updated", update);
  update();
}

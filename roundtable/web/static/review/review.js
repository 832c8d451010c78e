// The script of the pages that show a diff.
import "./comments.js";
import "./tree.js";
import "./places.js";
import { review } from "./files.js";

const firstVersion = document.getElementById("latest")?.dataset.version;

document.addEventListener("page:updated", () => {
  // A proposal's version loses its end, the approval's id, when the user decides. That is no news.
  const hasMoved = firstVersion?.startsWith(document.getElementById("latest").dataset.version) === false;
  if (hasMoved && !review) location.reload(); // the first change has arrived
  else if (hasMoved) document.getElementById("moved").hidden = false;
});

document.addEventListener("click", ({ target }) => {
  document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = document.querySelector(".menu[open]");
  if (key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

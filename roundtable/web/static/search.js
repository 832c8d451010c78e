// Searching as the user types. The search is kept in the address, so back and reload find it again.
import { refresh } from "./live.js";

const form = document.getElementById("search");

form.addEventListener("input", () => {
  const words = form.elements.q.value.trim();
  history.replaceState(null, "", location.pathname + (words ? `?${new URLSearchParams({ q: words })}` : ""));
  refresh();
});

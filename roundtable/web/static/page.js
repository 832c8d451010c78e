// The script of every page.
import "./actions.js";
import "./drafts.js";
import "./keys.js";
import "./live.js";

for (const choice of document.querySelectorAll(".theme input")) {
  choice.checked = choice.value === document.documentElement.dataset.theme;
  choice.addEventListener("change", () => {
    document.documentElement.dataset.theme = choice.value;
    localStorage.setItem("theme", choice.value);
  });
}

// Keeping what is typed in a field with `data-draft="KEY"`, until its form has been sent.

const keyOf = (field) => `draft:${field.dataset.draft}`;

function restore() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    const draft = localStorage.getItem(keyOf(field));
    if (draft !== null && field.value === field.defaultValue) field.value = draft;
  }
}

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.draft) return;
  if (target.value === target.defaultValue) localStorage.removeItem(keyOf(target));
  else localStorage.setItem(keyOf(target), target.value);
});
document.addEventListener("action:done", ({ target }) => {
  for (const field of target.querySelectorAll("[data-draft]")) localStorage.removeItem(keyOf(field));
});
document.addEventListener("page:updated", restore);
restore();

// Keyboard shortcuts. A key presses or focuses the element whose `data-key` it is. The keys j and k move among
// the elements with `data-row`, and Ctrl+Enter sends the form that is being filled in, unless its buttons
// have `data-no-shortcut`: a reason for denying must not approve.

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    target.form?.querySelector("button:not([type=button], [data-no-shortcut])")?.click();
    return;
  }
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=radio]), dialog *");
  if (isTyping && key === "Escape") target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;

  const named = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (named) {
    event.preventDefault();
    if (named.matches("input, textarea")) named.focus();
    else named.click();
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("[data-row]")];
    const at = rows.indexOf(target.closest("[data-row]"));
    rows[Math.max(at + (key === "j" ? 1 : -1), 0)]?.focus();
  }
});

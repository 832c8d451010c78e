// Short messages at the foot of the page.

const SHOWN_MS = 8000;

export function toast(text, tone = "good") {
  const box = Object.assign(document.createElement("p"), { className: `toast text ${tone}`, textContent: text });
  box.addEventListener("click", () => getSelection().isCollapsed && box.remove());
  document.getElementById("toasts").append(box);
  setTimeout(() => box.remove(), SHOWN_MS + 30 * text.length);
}

/** Show a message on the next page that this tab opens. */
export function toastOnNextPage(text) {
  sessionStorage.setItem("toast", text);
}

const carried = sessionStorage.getItem("toast");
sessionStorage.removeItem("toast");
if (carried) toast(carried);

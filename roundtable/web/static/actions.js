// Sending a form that has `data-action="NAME"`. A button's `formaction` can name another action.
// When the action is done, the form gets the event `action:done`.
import { namingFields } from "./flags.js";
import { refresh } from "./live.js";
import { toast, toastOnNextPage } from "./toasts.js";

const UNREACHABLE = "The server cannot be reached. Check that `roundtable web` is running, and send this again.";
const unanswered = new WeakMap(); // for each form, the request that may or may not have been acted on

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.action) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const url = event.submitter?.getAttribute("formaction") ?? `/actions/${form.dataset.action}`;
  const fields = Object.fromEntries(new FormData(form, event.submitter));
  const problem = form.querySelector(".problem");
  [form.ariaBusy, problem.textContent] = ["true", ""];

  let answer = await send(form, url, fields);
  while (answer.confirm && (await confirmed(answer.confirm))) {
    answer = await send(form, url, Object.assign(fields, answer.confirm.fields));
  }
  if (answer.done) form.dispatchEvent(new Event("action:done", { bubbles: true }));
  if (answer.done?.go_to) {
    toastOnNextPage(namingFields(form, answer.done.message));
    location.assign(answer.done.go_to); // the form stays busy until the page is left
    return;
  }
  form.ariaBusy = null;
  if (answer.done) {
    form.reset();
    toast(answer.done.message);
    refresh();
  } else if (answer.error) {
    problem.textContent = namingFields(form, answer.error).replace(/^./, (first) => first.toUpperCase());
    problem.scrollIntoView({ block: "nearest" });
  }
});

// The second click of a double click could otherwise send a form that has just been answered.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button:not([type=button])")) event.preventDefault();
});

addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
});

/** Send an action. One that got no answer keeps its key, so that sending it again cannot do it twice. */
async function send(form, url, fields) {
  const body = JSON.stringify(fields), earlier = unanswered.get(form);
  const key = earlier?.url === url && earlier.body === body ? earlier.key : crypto.randomUUID();
  unanswered.set(form, { url, body, key });
  const headers = {
    "Content-Type": "application/json",
    "Idempotency-Key": key,
    "X-Page-Secret": localStorage.getItem("secret") ?? "",
  };
  try {
    const answer = await (await fetch(url, { method: "POST", headers, body })).json();
    unanswered.delete(form);
    return answer;
  } catch {
    return { error: UNREACHABLE };
  }
}

function confirmed({ title, details, button }) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("pre").textContent = details;
  dialog.querySelector("[value=yes]").textContent = button;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

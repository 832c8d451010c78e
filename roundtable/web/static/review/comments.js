// Comments on lines. Each is a draft in the browser's storage, from its first letter until all are sent.
import { toast } from "../toasts.js";
import { fileOf, idOf, review } from "./files.js";
import { cellOf, codeBetween, focusOn, hashOf, lineOf } from "./lines.js";
import { unfold } from "./places.js";

const MAX_QUOTED_LINES = 6;
const page = review?.dataset ?? {};
const key = `comments:${page.subject}`;
const boxes = new Map(); // by the draft's id; a box keeps its element while its file's lines are replaced
const unfolded = new Set();
let sentIds = [];

const drafts = () => JSON.parse(localStorage.getItem(key)) ?? [];
const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

/** Store the drafts as `change` leaves them. They are read afresh, since another tab may have changed them. */
function store(change) {
  try {
    localStorage.setItem(key, JSON.stringify(change(drafts())));
  } catch {
    toast("The browser's storage is full, so this comment has not been kept.", "bad");
  }
  listDrafts();
}

function save(draft) {
  store((all) => {
    const at = all.findIndex((each) => each.id === draft.id);
    return all.toSpliced(at < 0 ? all.length : at, 1, ...(draft.text.trim() ? [draft] : []));
  });
}

function remove(ids) {
  store((all) => all.filter((each) => !ids.includes(each.id)));
  for (const id of ids) removeBox(id);
}

function removeBox(id) {
  boxes.get(id)?.row.remove();
  boxes.delete(id);
}

function placeOf({ first, last }) {
  if (first[0] !== last[0]) return `${first.join(" line ")} to ${last.join(" line ")}`;
  return (first[0] === "old" ? "old " : "") + (first[1] === last[1] ? `line ${last[1]}` : `lines ${first[1]} to ${last[1]}`);
}

/** Return a draft's file on this page, if the sides that it is about have the same text here. */
function fileFor(draft) {
  const file = document.getElementById(`file-${draft.file}`);
  const blob = (version, [side]) => version.split("-")[side === "old" ? 0 : 1];
  const isSame = (end) => blob(file.dataset.version, end) === blob(draft.blobs, end);
  return file && [draft.first, draft.last].every(isSame) ? file : null;
}

function makeBox(draft) {
  const form = copyOf("comment"), field = form.querySelector("textarea"), row = document.createElement("tr");
  const box = { draft, row, form };
  const finish = () => {
    const cell = cellOf(fileOf(form), box.draft.last);
    if (field.value.trim()) form.classList.remove("is-editing");
    else remove([draft.id]);
    focusOn(cell);
  };
  box.edit = () => {
    form.classList.add("is-editing");
    field.focus();
  };
  box.show = (current) => {
    box.draft = current;
    form.querySelector(".text").textContent = current.text;
    if (field.value !== current.text) field.value = current.text;
  };
  row.className = "notes drafted";
  row.insertCell().append(form);
  form.querySelector(".place").textContent = placeOf(draft);
  form.querySelector("[data-edit]").addEventListener("click", box.edit);
  form.querySelector("[data-delete]").addEventListener("click", () => [(field.value = ""), finish()]);
  form.addEventListener("submit", (event) => [event.preventDefault(), finish()]);
  field.addEventListener("keydown", (event) => event.key === "Escape" && finish());
  field.addEventListener("input", () => {
    box.show({ ...box.draft, text: field.value, version: page.version });
    save(box.draft);
  });
  boxes.set(draft.id, box);
  return box;
}

function insert({ row }, last) {
  let above = last.parentNode;
  while (above.nextElementSibling?.matches(".notes")) above = above.nextElementSibling;
  row.cells[0].colSpan = last.closest("table").querySelectorAll("col").length;
  row.dataset.side = lineOf(last)[0];
  above.after(row);
}

function placeDrafts() {
  const all = drafts();
  for (const [id, box] of boxes) {
    if (box.draft.text.trim() && !all.some((each) => each.id === id)) removeBox(id); // in another tab
  }
  for (const draft of all) {
    const file = fileFor(draft);
    if (!file?.querySelector(".body")) continue;
    const box = boxes.get(draft.id) ?? makeBox(draft);
    box.show(draft);
    if (box.row.isConnected) continue;
    const last = cellOf(file, draft.last);
    if (last) insert(box, last);
    else if (!unfolded.has(draft.id)) unfold(file, [draft.first, draft.last]);
    if (!last) unfolded.add(draft.id);
  }
}

function listDrafts() {
  const all = drafts(), count = document.getElementById("draft-count");
  [count.textContent, count.hidden] = [all.length, !all.length];
  count.parentNode.classList.toggle("primary", all.length > 0);
  document.getElementById("no-drafts").hidden = all.length > 0;
  document.getElementById("drafts").replaceChildren(...all.map(listItem));
}

function listItem(draft) {
  const item = copyOf("draft"), link = item.querySelector(".place");
  const refocus = () => document.querySelector("#send textarea").focus();
  link.textContent = `${draft.path}, ${placeOf(draft)}`;
  if (fileFor(draft)) link.href = hashOf(`file-${draft.file}`, draft.first, draft.last);
  else if (draft.version === page.version) link.href = draft.url;
  item.querySelector("pre").textContent = draft.quote;
  item.querySelector(".text").textContent = draft.text;
  for (const each of item.querySelectorAll("[data-outdated]")) each.hidden = draft.version === page.version;
  item.querySelector("[data-renew]").addEventListener("click", () => [save({ ...draft, version: page.version }), refocus()]);
  item.querySelector("[data-delete]").addEventListener("click", () => [remove([draft.id]), refocus()]);
  return item;
}

function begin({ detail: { first, last } }) {
  for (const [id, box] of boxes) if (!box.draft.text.trim()) removeBox(id);
  const file = fileOf(first);
  const box = makeBox({
    id: crypto.randomUUID(),
    version: page.version,
    pin: page.pin,
    file: idOf(file),
    first: lineOf(first),
    last: lineOf(last),
    text: "",
    // The rest is only for showing the draft.
    blobs: file.dataset.version,
    path: file.querySelector(".path").textContent,
    url: location.pathname + location.search + location.hash,
    quote: codeBetween(first, last).slice(0, MAX_QUOTED_LINES).map((cell) => cell.textContent.slice(0, 200)).join("\n"),
  });
  insert(box, last);
  box.edit();
}

if ("comments" in page) {
  const form = document.querySelector("#send form");
  const update = () => [placeDrafts(), form.contains(document.activeElement) || listDrafts()];
  review.addEventListener("lines:chosen", begin);
  form.addEventListener("formdata", ({ formData }) => {
    const all = drafts();
    sentIds = all.map((each) => each.id);
    formData.set("version", page.version);
    formData.set("comments", JSON.stringify(all));
  });
  form.addEventListener("action:done", () => [remove(sentIds), form.closest("dialog").close()]);
  addEventListener("storage", () => [placeDrafts(), listDrafts()]);
  addEventListener("pageshow", update);
  document.addEventListener("page:updated", update);
  update();
}

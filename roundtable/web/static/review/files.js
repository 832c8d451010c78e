// Loading a file's lines, and more of them on request. What was asked for is kept in the history's entry.
import { fetchDocument, load } from "../live.js";
import { toast } from "../toasts.js";

export const review = document.getElementById("review");
export const fileOf = (element) => element.closest?.(".file");
export const idOf = (file) => file.id.slice("file-".length);

const asked = history.state?.asked ?? {}; // by file: { show: [RANGE], full }
const pending = new WeakMap();
const rest = document.querySelector("#files > [data-load]");
const otherFiles = rest && load(rest); // only their headings, which the filter and the drafts need at once

export function remember(changes, url) {
  history.replaceState({ ...history.state, ...changes }, "", url);
}

/** Return the first file that reaches below the toolbar. */
export function fileInView() {
  const edge = review.querySelector(".toolbar").getBoundingClientRect().bottom + 24;
  return [...review.querySelectorAll(".file")].find((file) => file.getBoundingClientRect().bottom > edge);
}

/** Return a file's element with its lines loaded, or null if the diff has no such file. */
export async function loadFile(id) {
  if (!document.getElementById(`file-${id}`)) await otherFiles;
  const file = document.getElementById(`file-${id}`);
  const placeholder = file?.querySelector("[data-load]");
  if (placeholder) await load(placeholder);
  await pending.get(file);
  return file;
}

/** Show a range of a file's unchanged lines, such as "new10-30", or with `full` what was cut. */
export function showMore(file, { range, full }) {
  const own = (asked[file.id] ??= { show: [] });
  if (own.show.includes(range) || (full && own.full)) return pending.get(file);
  if (range) own.show.push(range);
  own.full ||= full;
  remember({ asked });
  return reload(file);
}

function reload(file) {
  const { show, full } = asked[file.id];
  const url = `${file.dataset.url}&show=${show.join(",")}${full ? "&full=1" : ""}`;
  const replace = async () => {
    try {
      const body = (await fetchDocument(url)).querySelector(".body");
      body.dataset.isCurrent = "";
      file.querySelector(".body").replaceWith(body);
      document.dispatchEvent(new Event("page:updated"));
    } catch (error) {
      delete asked[file.id];
      toast(`The lines could not be loaded: ${error.message}`, "bad");
    }
    file.ariaBusy = null;
  };
  file.ariaBusy = "true";
  pending.set(file, Promise.resolve(pending.get(file)).then(replace));
  return pending.get(file);
}

function showWhatWasAskedFor() {
  for (const id of Object.keys(asked)) {
    const file = document.getElementById(id);
    if (file?.querySelector(".body:not([data-is-current])") && !file.ariaBusy) reload(file);
  }
}

document.addEventListener("page:updated", showWhatWasAskedFor);
showWhatWasAskedFor();

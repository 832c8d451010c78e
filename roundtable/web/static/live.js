// Keeping the page current. These attributes ask for it:
//
//   data-live         The element with this id is taken from the page's own address again when its store changes.
//   data-live="URL"   The same, but from another address.
//   data-every="MS"   It is also refreshed at this interval, for what is no event, such as a reply in mid-stream.
//   data-load="URL"   The element is replaced by what the address returns, once it comes near the screen.
//
// After each change, the document gets the event `page:updated`.
import { morph } from "./morph.js";
import { watchVersions } from "./stream.js";
import { toast } from "./toasts.js";

const TICK_MS = 100, MIN_PAUSE_MS = 50, RETRY_MS = 1000, CLOCKS_MS = 60_000;
const page = document.body.dataset;
const refreshedAt = new WeakMap();
let isStale = false, isRefreshing = false, lastProblem = "";

/** Refresh every live part, as soon as the refresh in progress has ended. */
export function refresh() {
  isStale = true;
  refreshWhatIsDue();
}

/** Return the document at an address. If the server refuses, throw an error with its reason. */
export async function fetchDocument(url, headers = {}) {
  const response = await fetch(url, { headers });
  const fetched = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.ok) return fetched;
  throw new Error(fetched.getElementById("error")?.textContent ?? response.statusText);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const announceUpdate = () => document.dispatchEvent(new Event("page:updated"));

function isDue(part) {
  if (!refreshedAt.has(part)) refreshedAt.set(part, performance.now());
  return performance.now() - refreshedAt.get(part) >= Number(part.dataset.every ?? CLOCKS_MS);
}

async function refreshWhatIsDue() {
  if (isRefreshing || document.hidden) return;
  const parts = [...document.querySelectorAll("[data-live]")].filter((part) => isDue(part) || isStale);
  if (!parts.length) return;
  const began = performance.now();
  [isRefreshing, isStale] = [true, false];
  try {
    await Promise.all([...Map.groupBy(parts, (part) => part.dataset.live)].map(refreshFrom));
    lastProblem = "";
    announceUpdate();
    await sleep(Math.max(MIN_PAUSE_MS, (performance.now() - began) / 2)); // leave the server time for others
  } catch (error) {
    const isOffline = error instanceof TypeError; // which the page shows already
    if (!isOffline && error.message !== lastProblem) toast(`This page is out of date: ${error.message}`, "bad");
    [lastProblem, isStale] = [error.message, true];
    await sleep(RETRY_MS);
  }
  isRefreshing = false;
  refreshWhatIsDue();
}

async function refreshFrom([url, parts]) {
  const address = location.href;
  const fresh = await fetchDocument(url || address, { "X-Refresh": "1" });
  if (address.split("#")[0] !== location.href.split("#")[0]) return void (isStale = true);
  for (const part of parts) {
    const copy = fresh.getElementById(part.id);
    if (copy) morph(part, copy);
    refreshedAt.set(part, performance.now());
  }
  if (!url) document.title = fresh.title;
}

const loading = new WeakMap(); // or each update of the page would ask again for what is on its way
const nearTheScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => load(entry.target)),
  { rootMargin: "800px" },
);

/** Replace an element that has `data-load` now, wherever it is. */
export function load(placeholder) {
  if (!loading.has(placeholder)) loading.set(placeholder, replace(placeholder).then(() => loading.delete(placeholder)));
  return loading.get(placeholder);
}

async function replace(placeholder) {
  nearTheScreen.unobserve(placeholder);
  try {
    const response = await fetch(placeholder.dataset.load);
    const template = Object.assign(document.createElement("template"), { innerHTML: await response.text() });
    if (!response.ok) throw new Error(template.content.getElementById("error")?.textContent ?? response.statusText);
    placeholder.replaceWith(template.content);
    announceUpdate();
  } catch (error) {
    const again = Object.assign(document.createElement("button"), { type: "button", textContent: "Try again" });
    again.addEventListener("click", () => load(placeholder));
    placeholder.removeAttribute("aria-busy");
    const why = error instanceof TypeError ? "the server cannot be reached." : error.message;
    placeholder.replaceChildren(`This could not be loaded: ${why} `, again);
  }
}

function watchPlaceholders() {
  for (const placeholder of document.querySelectorAll("[data-load][aria-busy]")) nearTheScreen.observe(placeholder);
}

document.addEventListener("page:updated", watchPlaceholders);
watchPlaceholders();
if (page.store) {
  setInterval(refreshWhatIsDue, TICK_MS);
  watchVersions((versions) => {
    document.getElementById("offline").hidden = Boolean(versions);
    if (!versions || versions[page.store] === page.version) return;
    page.version = versions[page.store];
    refresh();
  });
}

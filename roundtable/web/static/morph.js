// Making an element like a newer copy of itself, by changing only what differs.
// So focus, scrolling, a selection, open sections and typed text all stay as they are.
// Children are paired by id, or else in order. An element with `data-keep` is never changed or removed.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data === fresh.data) return;
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.data.length));
    else old.data = fresh.data;
  } else if (!isKept(old) && !old.isEqualNode(fresh)) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

const isKept = (node) => node.hasAttribute?.("data-keep");
const keyOf = (node) => node.getAttribute?.("id") ?? "";

function morphAttributes(old, fresh) {
  if (old.matches("form[aria-busy]")) return; // it is being sent
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const waiting = Map.groupBy(old.childNodes, (node) => `${node.nodeName}#${keyOf(node)}`);
  const pairs = [...fresh.childNodes].map((node) => [waiting.get(`${node.nodeName}#${keyOf(node)}`)?.shift(), node]);
  const unpaired = new Set([...waiting.values()].flat());
  for (const node of unpaired) if (!isKept(node)) node.remove();

  // Moving an element would take the focus from it, so its neighbours are moved instead.
  let next = old.firstChild;
  for (const [mine, theirs] of pairs) {
    while (unpaired.has(next)) next = next.nextSibling;
    if (mine && (mine === next || mine.contains(document.activeElement))) next = mine.nextSibling;
    else old.insertBefore(mine ?? theirs, next);
    if (mine) morph(mine, theirs);
  }
}

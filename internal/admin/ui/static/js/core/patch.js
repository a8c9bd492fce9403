// Updates the page in place, so that focus, selected text and scrolling outlast a refresh.
import { handlers } from './dom.js';

/**
 * Makes live's content the same as fresh's.
 * @param {Element} live @param {Element} fresh @param {boolean} unasked The user does not expect it, so the rows that they are using hold still. @returns {void}
 */
export function patch(live, fresh, unasked) {
  const focused = document.activeElement;
  if (unasked) holdRows(live, fresh);
  patchChildren(live, fresh);
  if (focused !== document.activeElement) (focused?.isConnected ? focused : live).focus({ preventScroll: true });
}

/** Gives the fresh rows of each table in use their present places. One that has gone stays, inert, and new ones come last. @param {Element} live @param {Element} fresh @returns {void} */
function holdRows(live, fresh) {
  for (const body of live.querySelectorAll('tbody:is(:hover, :focus-within)')) {
    const next = [...fresh.querySelectorAll('tbody')].find((other) => identity(other) === identity(body));
    if (!next) continue;
    const rows = new Map([...next.rows].map((row) => [identity(row), row]));
    const mostRows = 2 * rows.size;
    const held = [...body.rows].map((row) => rows.get(identity(row)) ?? Object.assign(row.cloneNode(true), { inert: true }));
    next.replaceChildren(...[...new Set([...held, ...rows.values()])].slice(0, Math.max(held.length, mostRows)));
  }
}

/** Nodes of one identity stand for each other, in order. @param {Node} node @returns {string} */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute('data-key') ?? node.classList[0]}` : '';
}

/** @param {Element} live @param {Element} fresh @returns {void} */
function patchChildren(live, fresh) {
  const unused = Map.groupBy(live.childNodes, identity);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(identity(node))?.shift(), node]);
  for (const nodes of unused.values()) nodes.forEach((node) => node.remove());
  let next = live.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patchNode(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else live.insertBefore(kept ?? node, next);
  }
}

/** @param {Node} live @param {Node} fresh @returns {void} */
function patchNode(live, fresh) {
  if (!(live instanceof Element)) {
    if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
    return;
  }
  const { value, checked } = fresh;
  for (const name of live.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const attribute of fresh.attributes) {
    if (live.getAttribute(attribute.name) !== attribute.value) live.setAttribute(attribute.name, attribute.value);
  }
  for (const name of handlers) live[name] = fresh[name];
  patchChildren(live, fresh);
  if (live.matches('[type=checkbox]')) live.checked = checked;
  else if (live.matches('input, select') && live !== document.activeElement && !live.form) live.value = value; // A form keeps what is typed until it is sent.
}

// Updates the page in place, so that focus, selected text and scrolling outlast a refresh.
import { handlers } from './dom.js';

/** Makes live's content the same as fresh's. @param {Element} live @param {Element} fresh @returns {void} */
export function patch(live, fresh) {
  const focused = document.activeElement;
  patchChildren(live, fresh);
  if (focused !== document.activeElement) (focused?.isConnected ? focused : live).focus({ preventScroll: true });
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
  else if (live.matches('input, select') && live !== document.activeElement) live.value = value;
}

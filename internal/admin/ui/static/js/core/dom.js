// Builds elements. Strings only ever become text nodes or attribute values.

/** @typedef {Node | string | number | false | null | undefined | Content[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** The event properties that elements may have, and that a patch carries over. */
export const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit', 'onclose'];

/** @param {Content} content @returns {(Node | string)[]} */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content === false || content === null || content === undefined || content === '') return [];
  if (content instanceof Node) return [content];
  // A client can put a table where text is expected, and one with a key "toString" has no string form.
  return [typeof content === 'object' ? JSON.stringify(content) : String(content)];
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Content} content @returns {E} */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...flatten(content));
  return element;
}

/** @param {string} tag A name and any classes, as in "td.number". @param {Attributes} attributes @param {...Content} content @returns {HTMLElement} */
export function h(tag, attributes = {}, ...content) {
  const [name, ...classes] = tag.split('.');
  const element = fill(document.createElement(name), attributes, content);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

/** @param {string} name @param {Attributes} attributes @param {...Content} content @returns {SVGElement} */
export function svg(name, attributes, ...content) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', name), attributes, content);
}

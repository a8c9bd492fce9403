// Labelled form controls.
import { h } from '../core/dom.js';

/** @typedef {import('../core/dom.js').Attributes} Attributes */
/** @typedef {string | [value: string, label: string]} Choice */

/** @param {string} label @param {HTMLElement} control @returns {HTMLElement} */
const labelled = (label, control) => h('label.field', {}, h('span', {}, label), control);

/** @param {string} label @param {string} name @param {Attributes} attributes @returns {HTMLElement} */
export const field = (label, name, attributes = {}) =>
  labelled(label, h('input', { name, autocomplete: 'off', spellcheck: 'false', ...attributes }));

/** @param {string} label @param {string} name @param {string} text @param {Attributes} attributes @returns {HTMLElement} */
export const textArea = (label, name, text = '', attributes = {}) =>
  labelled(label, h('textarea', { name, rows: 4, spellcheck: 'false', ...attributes }, text));

/** @param {Choice[]} choices @param {string} [chosen] @returns {HTMLElement[]} */
export const options = (choices, chosen) => choices.map((choice) => {
  const [value, label] = Array.isArray(choice) ? choice : [choice, choice];
  return h('option', { value, selected: value === chosen }, label);
});

/** @param {string} label @param {string} name @param {Choice[]} choices @param {string} [chosen] @returns {HTMLElement} */
export const select = (label, name, choices, chosen) => labelled(label, h('select', { name }, options(choices, chosen)));

/** @param {string} label @param {string} name @param {boolean} checked @returns {HTMLElement} */
export const checkbox = (label, name, checked = false) => h('label.check', {}, h('input', { type: 'checkbox', name, checked }), label);

/** @param {...import('../core/dom.js').Content} fields @returns {HTMLElement} */
export const row = (...fields) => h('div.row', {}, fields);

/** Reads a field that holds a JSON object, or nothing. @param {string} label @param {string} text @returns {object} */
export function parseObject(label, text) {
  let value;
  try {
    value = JSON.parse(text.trim() || '{}');
  } catch (error) {
    throw new Error(`${label}: ${error.message}`);
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw new Error(`${label}: expected a JSON object, in braces.`);
  return value;
}

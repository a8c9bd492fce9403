// Labelled form controls.
import { h } from '../core/dom.js';
import { rowButton } from './basics.js';

/** @typedef {import('../core/dom.js').Attributes} Attributes */
/** @typedef {string | [value: string, label: string]} Choice */

/** @param {string} label @param {HTMLElement} control @returns {HTMLElement} */
const labelled = (label, control) => h('label.field', {}, h('span', {}, label), control);

/** The attribute data-blame is the key by which the API's refusals name it. @param {string} label @param {string} name @param {Attributes} attributes @returns {HTMLElement} */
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

/** @param {string} legend @param {...import('../core/dom.js').Content} fields @returns {HTMLElement} */
export const group = (legend, ...fields) => h('fieldset', {}, h('legend', {}, legend), fields);

/** @param {import('../core/dom.js').Content} text @returns {HTMLElement} */
export const hint = (text) => h('p.muted', {}, text);

/** A row that its own button takes out of a form. @param {string} subject @param {...import('../core/dom.js').Content} fields @returns {HTMLElement} */
export function removableRow(subject, ...fields) {
  const remove = () => {
    const form = element.closest('form');
    element.parentElement.parentElement.querySelector('.adder button').focus();
    element.remove();
    form.dispatchEvent(new Event('input'));
  };
  const element = row(fields, rowButton('Remove', subject, remove));
  return element;
}

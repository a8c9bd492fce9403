// Tables.
import { h } from '../core/dom.js';
import { button } from './basics.js';
import { formDialog } from './dialog.js';
import { checkbox } from './fields.js';

/**
 * @typedef {object} Column
 * @property {import('../core/dom.js').Content} label
 * @property {(row: object) => import('../core/dom.js').Content} cell
 * @property {'number' | 'name' | 'address' | 'tools' | 'pick' | 'preview'} [style]
 * @property {string} [sort] The API's field to sort by.
 * @property {boolean} [extra] It is hidden until the user chooses it.
 */

/** @param {Column} column @param {import('../core/router.js').View} [view] @returns {HTMLElement} */
function header({ label, style = '', sort }, view) {
  if (!sort || !view) return h(`th.${style}`, { scope: 'col' }, label || h('span.unseen', {}, 'Actions'));
  const active = (view.query.sort ?? 'name') === sort;
  const descending = view.query.reverse === 'true';
  const onclick = () => view.update({ sort, reverse: String(active ? !descending : style === 'number'), page: '' });
  return h(`th.${style}`, { scope: 'col', 'aria-sort': active && (descending ? 'descending' : 'ascending') },
    h('button', { type: 'button', onclick }, label));
}

/**
 * A row's key keeps it, and any focus in it, across refreshes. With a view, headers sort.
 * @param {(Column | false)[]} columns @param {object[]} rows
 * @param {{key: (row: object) => unknown, empty: string, view?: import('../core/router.js').View}} settings
 * @returns {HTMLElement}
 */
export function table(columns, rows, { key, empty, view }) {
  if (rows.length === 0) return h('p.empty', {}, empty);
  const shown = columns.filter(Boolean);
  // On a phone a row is a block, in which each cell shows its own label.
  const cells = (row) => shown.map(({ label, cell, style = '' }) => h(`td.${style}`, { 'data-label': typeof label === 'string' && label }, cell(row)));
  return h('div.scroll', { tabindex: 0 }, h('table', {},
    h('thead', {}, h('tr', {}, shown.map((column) => header(column, view)))),
    h('tbody', { 'data-key': empty }, rows.map((row) => h('tr', { 'data-key': JSON.stringify(key(row)) }, cells(row))))));
}

/** @param {string} list @returns {string} */
const storageKey = (list) => `warren.columns.${list}`;

/** Returns the columns that this browser's user wants of a list. The first, and one with no label, always show. @param {string} list @param {Column[]} columns @returns {Column[]} */
export function chosenColumns(list, columns) {
  const choices = new URLSearchParams(localStorage.getItem(storageKey(list)) ?? '');
  return columns.filter(({ label, extra }) => (choices.has(label) ? choices.get(label) === 'true' : !extra));
}

/** @param {string} list @param {Column[]} columns @returns {HTMLElement} */
export function columnChooser(list, columns) {
  const offered = columns.slice(1).filter((column) => column.label);
  return button('Columns', () => formDialog({
    title: 'Choose columns', action: 'Show',
    content: h('div.checks', {}, offered.map((column) => checkbox(column.label, column.label, chosenColumns(list, columns).includes(column)))),
    submit: async (values) => {
      localStorage.setItem(storageKey(list), new URLSearchParams(offered.map(({ label }) => [label, label in values])));
      return 'This browser will remember them.';
    },
  }));
}

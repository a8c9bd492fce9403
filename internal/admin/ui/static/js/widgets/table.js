// Tables.
import { h } from '../core/dom.js';

/**
 * @typedef {object} Column
 * @property {import('../core/dom.js').Content} label
 * @property {(row: object) => import('../core/dom.js').Content} cell
 * @property {'number' | 'name' | 'address' | 'tools' | 'pick' | 'preview'} [style]
 * @property {string} [sort] The API's field to sort by.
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
  return h('div.scroll', {}, h('table', {},
    h('thead', {}, h('tr', {}, shown.map((column) => header(column, view)))),
    h('tbody', {}, rows.map((row) => h('tr', { 'data-key': JSON.stringify(key(row)) },
      shown.map(({ cell, style = '' }) => h(`td.${style}`, {}, cell(row))))))));
}

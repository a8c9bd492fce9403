// Lists that the server filters, sorts and pages, so that their length does not matter.
import { get, path, vhostNames } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { button, muted } from './basics.js';
import { options } from './fields.js';
import { table } from './table.js';

/** @typedef {import('../core/router.js').View} View */
/** @typedef {{items: object[], page: number, page_count: number, filtered_count: number, total_count: number, vhosts?: string[]}} Listing */

const pageSize = 50;
const typingMillis = 150;
let typing = 0;

/** @param {string} route @param {View} view @param {string[]} [columns] @returns {Promise<Listing>} */
export async function loadListing(route, view, columns) {
  const { page, filter, sort = 'name', reverse } = view.query;
  try {
    return await get(route, { page: page || 1, page_size: pageSize, name: filter, sort, sort_reverse: reverse, columns: columns?.join() });
  } catch (error) {
    if (error.status !== 400 || !page) throw error;
    view.query.page = ''; // The list has shrunk, and no longer has this page.
    return loadListing(route, view, columns);
  }
}

/** Loads a listing that can be narrowed to a vhost. @param {string} route @param {View} view @param {string[]} [columns] @returns {Promise<Listing>} */
export async function loadVHostListing(route, view, columns) {
  const { vhost } = view.query;
  view.state.vhosts ??= await vhostNames();
  return { ...await loadListing(route + (vhost ? path`/${vhost}` : ''), view, columns), vhosts: view.state.vhosts };
}

/** @param {Listing} data @param {View} view @returns {HTMLElement} */
function filters({ vhosts }, view) {
  /** @param {Event} event @returns {void} */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    view.query.filter = target.value;
    typing = setTimeout(() => target.isConnected && view.update({ page: '' }), typingMillis);
  };
  return h('div.toolbar', {},
    h('input', { type: 'search', 'aria-label': 'Filter by name', placeholder: 'Filter by name  ( / )', value: view.query.filter, oninput }),
    vhosts && h('select', { 'aria-label': 'Virtual host', onchange: ({ target }) => view.update({ vhost: target.value, page: '' }) },
      options([['', 'All virtual hosts'], ...vhosts], view.query.vhost)));
}

/** @param {Listing} data @param {View} view @returns {HTMLElement} */
function pager({ page, page_count: pages, filtered_count: total, items }, view) {
  const before = (page - 1) * pageSize;
  return h('div.pager', {},
    muted(`${count(before + 1)}–${count(before + items.length)} of ${count(total)}`),
    button('Previous', () => view.update({ page: page - 1 }), '', { disabled: page <= 1 }),
    button('Next', () => view.update({ page: page + 1 }), '', { disabled: page >= pages }));
}

/** @param {string} noun In the plural. @param {import('./table.js').Column[]} columns @param {Listing} data @param {View} view @returns {HTMLElement} */
export function listing(noun, columns, data, view) {
  const empty = view.query.filter ? `No ${noun} match this filter.` : `There are no ${noun}.`;
  return h('section.card', {}, filters(data, view),
    table(columns, data.items, { key: (item) => [item.vhost, item.name], empty, view }),
    data.items.length > 0 && pager(data, view));
}

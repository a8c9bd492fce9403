// Lists that the server filters, sorts and pages, so that their length does not matter.
import { get, path, vhostNames } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { button, muted } from './basics.js';
import { options } from './fields.js';
import { chosenColumns, columnChooser, table } from './table.js';

/** @typedef {import('../core/router.js').View} View */
/** @typedef {{items: object[], page: number, page_count: number, filtered_count: number, total_count: number, vhosts?: string[]}} Listing */

const pageSize = 50;
const typingMillis = 150;
let typing = 0;

/** @param {string} route @param {View} view @param {import('../core/api.js').Query} [more] @returns {Promise<Listing>} */
export async function loadListing(route, view, more) {
  const { page, filter, sort = 'name', reverse } = view.query;
  try {
    return await get(route, { page: page || 1, page_size: pageSize, name: filter, sort, sort_reverse: reverse, ...more });
  } catch (error) {
    if (error.status !== 400 || !page) throw error;
    view.query.page = ''; // The list has shrunk, and no longer has this page.
    return loadListing(route, view, more);
  }
}

/** Loads a listing that can be narrowed to a vhost. @param {string} route @param {View} view @param {import('../core/api.js').Query} [more] @returns {Promise<Listing>} */
export async function loadVHostListing(route, view, more) {
  const { vhost } = view.query;
  const [vhosts, page] = await Promise.all([view.state.vhosts ?? vhostNames(), loadListing(route + (vhost ? path`/${vhost}` : ''), view, more)]);
  view.state.vhosts = vhosts;
  return { ...page, vhosts };
}

/** @param {Listing} data @param {View} view @param {import('../core/dom.js').Content} tools @returns {HTMLElement} */
function filters({ vhosts }, view, tools) {
  /** @param {Event} event @returns {void} */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    view.query.filter = target.value;
    typing = setTimeout(() => target.isConnected && view.update({ page: '' }), typingMillis);
  };
  return h('div.toolbar', {},
    h('input', { type: 'search', 'aria-label': 'Filter by name', placeholder: 'Filter by name  ( / )', value: view.query.filter, oninput }),
    vhosts && h('select', { 'aria-label': 'Virtual host', onchange: ({ target }) => view.update({ vhost: target.value, page: '' }) },
      options([['', 'All virtual hosts'], ...vhosts], view.query.vhost)),
    tools);
}

/** @param {Listing} data @param {View} view @returns {HTMLElement} */
function pager({ page, page_count: pages, filtered_count: total, items }, view) {
  const before = (page - 1) * pageSize;
  return h('div.pager', {},
    muted(`${count(before + 1)}–${count(before + items.length)} of ${count(total)}`),
    button('Previous', () => view.update({ page: page - 1 }), '', { disabled: page <= 1 }),
    button('Next', () => view.update({ page: page + 1 }), '', { disabled: page >= pages }));
}

/** @param {string} noun In the plural. @param {import('./table.js').Column[]} columns @param {Listing} data @param {View} view @param {import('../core/dom.js').Content} [moreFilters] @returns {HTMLElement} */
export function listing(noun, columns, data, view, moreFilters) {
  const empty = view.query.filter || view.query.trouble || view.query.node ? `No ${noun} match this filter.` : `There are no ${noun}.`;
  return h('section.card', {}, filters(data, view, [moreFilters, h('div.actions', {}, columnChooser(noun, columns))]),
    table(chosenColumns(noun, columns), data.items, { key: (item) => [item.vhost, item.name, item.timestamp], empty, view }),
    data.items.length > 0 && pager(data, view));
}

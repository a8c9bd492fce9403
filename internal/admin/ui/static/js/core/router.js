// Shows the page that the address names, and keeps it fresh.
import { APIError, get, queryString } from './api.js';
import { h } from './dom.js';
import { patch } from './patch.js';
import { logOut, may } from './session.js';

/**
 * @typedef {object} View One visit to a page.
 * @property {Record<string, string>} query The address's parameters.
 * @property {object} state The page's own, until the visit ends.
 * @property {(changes: import('./api.js').Query) => Promise<void>} update Changes parameters, and loads.
 * @property {() => void} redraw Renders again without loading.
 * @property {boolean} [ended] The user has gone to another page.
 *
 * @typedef {object} Page
 * @property {string} title
 * @property {(query: Record<string, string>) => string} [section] The navigation entry that it belongs under, if it has none.
 * @property {string} [icon] SVG path data. A page with an icon is in the navigation.
 * @property {string | string[]} [tag] The user tag that it needs, or those of which it needs one.
 * @property {boolean} [still] It does not refresh by itself.
 * @property {boolean} [showsOutages] It needs no banner above it for those.
 * @property {(view: View) => Promise<object>} load
 * @property {(data: object, view: View) => import('./dom.js').Content} render
 *
 * @typedef {{page: Page, name: string, main: HTMLElement, view: View, data?: object, outage?: import('./dom.js').Content, error?: Error, loads: number, timer?: number}} Visit
 */

const refreshMillis = 2000;

/** @type {Visit} */
let visit;

/** @type {() => Promise<import('./dom.js').Content>} */
let loadOutage;

/** The parameters that each page last had. @type {Map<string, Record<string, string>>} */
const lastQueries = new Map();

/** @param {string} page @param {import('./api.js').Query} query @returns {string} */
export const href = (page, query = {}) => `#/${page}${queryString(query)}`;

/** @param {string} page @param {import('./api.js').Query} [query] @returns {void} */
export function go(page, query) {
  history.pushState(null, '', href(page, query));
  dispatchEvent(new Event('hashchange')); // At once, so that the page left behind loads no more.
}

/** Goes to a list as it was left, with its filter and order. @param {string} page @returns {void} */
export const goBackTo = (page) => go(page, lastQueries.get(page));

/** Loads and draws the current page. An answer that a later request overtook is dropped. @param {boolean} unasked @returns {Promise<void>} */
export async function refresh(unasked = false) {
  const mine = visit;
  const load = ++mine.loads;
  clearTimeout(mine.timer);
  const [outcome, outage] = await Promise.all([
    mine.page.load(mine.view).then((data) => ({ data, error: undefined }), (error) => ({ error })),
    !mine.page.showsOutages && loadOutage().catch(() => undefined), // The page's own failure says why.
  ]);
  if (mine !== visit || load !== mine.loads) return;
  if (outcome.error instanceof APIError && outcome.error.status === 401) checkLogin();
  Object.assign(mine, outcome, { outage });
  if (!mine.page.still) mine.timer = setTimeout(() => document.hidden || refresh(true), refreshMillis);
  draw(unasked);
}

/** A 401 also means a missing permission, so only whoami tells that the login has ended. @returns {void} */
function checkLogin() {
  get('whoami').catch((error) => error.status === 401 && logOut());
}

/** @param {boolean} unasked @returns {void} */
function draw(unasked = false) {
  const { page, main, view, data, outage, error } = visit;
  const stale = data ? ' What is shown may be out of date.' : '';
  patch(main, h('main', {},
    error && h('p.banner.bad', { role: 'alert', 'data-key': 'failure' }, h('strong', {}, error.message), stale),
    outage,
    data && page.render(data, view)), unasked);
  main.removeAttribute('aria-busy');
}

/** @param {import('./api.js').Query} changes @returns {Promise<void>} */
function update(changes) {
  Object.assign(visit.view.query, changes);
  history.replaceState(null, '', href(visit.name, visit.view.query));
  return refresh();
}

/** @param {Record<string, Page>} pages The first is the default. @param {HTMLElement} main @param {(section: string) => void} onSection @param {typeof loadOutage} outage @returns {void} */
export function startRouter(pages, main, onSection, outage) {
  loadOutage = outage;
  const open = () => {
    const [, wanted, search] = /^#?\/?([^?]*)(.*)$/.exec(location.hash);
    const name = Object.hasOwn(pages, wanted) && may(pages[wanted].tag) ? wanted : Object.keys(pages)[0];
    const query = Object.fromEntries(new URLSearchParams(search));
    clearTimeout(visit?.timer);
    if (visit) visit.view.ended = true;
    lastQueries.set(name, query);
    visit = { page: pages[name], name, main, loads: 0, view: { query, state: {}, update, redraw: draw } };
    document.title = [query.name, visit.page.title, 'Warren'].filter(Boolean).join(' · ');
    document.querySelectorAll('dialog').forEach((dialog) => dialog.close());
    onSection(visit.page.section?.(query) ?? name);
    main.replaceChildren();
    main.setAttribute('aria-busy', 'true');
    main.focus();
    refresh();
  };
  addEventListener('hashchange', open);
  document.addEventListener('visibilitychange', () => document.hidden || visit.page.still || refresh());
  open();
}

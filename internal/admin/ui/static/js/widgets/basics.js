// The small pieces that pages are made of.
import { h } from '../core/dom.js';
import { href } from '../core/router.js';
import { may } from '../core/session.js';
import { toast } from './toast.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {'' | 'good' | 'warn' | 'bad' | 'info'} Tone */

/** The buttons whose actions are under way. @type {WeakSet<Element>} */
const busy = new WeakSet();

/** A failure of the action is shown, and a click while it is under way is ignored. @param {string} label @param {() => unknown} act @param {string} style @param {import('../core/dom.js').Attributes} attributes @returns {HTMLElement} */
export function button(label, act, style = '', attributes = {}) {
  /** @param {MouseEvent} event @returns {Promise<void>} */
  const onclick = async ({ currentTarget: pressed }) => {
    if (busy.has(pressed)) return;
    busy.add(pressed);
    await Promise.resolve().then(act).catch((error) => toast(error.message, 'bad'));
    busy.delete(pressed);
  };
  return h(`button.${style}`, { type: 'button', 'data-key': label, onclick, ...attributes }, label);
}

/** A row's button, which says what it acts on to those who cannot see the row. @param {string} label @param {string} subject @param {() => unknown} act @returns {HTMLElement} */
export const rowButton = (label, subject, act) => button(label, act, 'quiet', { 'aria-label': `${label} ${subject}` });

/** @param {Content} text @param {Tone} tone @returns {HTMLElement} */
export const badge = (text, tone = '') => h(`span.badge.${tone}`, {}, text);

/** @param {string} text @param {Tone} tone @returns {HTMLElement} */
export const status = (text, tone) => h(`span.status.${tone}`, {}, text);

/** @param {Content} text @returns {HTMLElement} */
export const muted = (text) => h('span.muted', {}, text);

/** @param {Content} text @returns {HTMLElement} */
export const code = (text) => h('code', {}, text);

/** @param {Content} text @param {Tone} tone @returns {HTMLElement} */
export const banner = (text, tone) => h(`p.banner.${tone}`, { role: 'alert' }, text);

/** @param {'queue' | 'exchange'} page @param {string} vhost @param {string} name @returns {HTMLElement} */
export const link = (page, vhost, name) => h('a', { href: href(page, { vhost, name: name || 'amq.default' }) }, name || '(default exchange)');

/** @param {'connection' | 'channel'} page @param {string} name @param {Content} text @returns {HTMLElement} */
export const clientLink = (page, name, text = name) => h('a', { href: href(page, { name }) }, text);

/** @param {string} name @returns {Content} */
export const nodeLink = (name) => (name && may('monitoring') ? h('a', { href: href('node', { name }) }, name) : name);

/** @param {Content} first @param {Content} second @returns {HTMLElement} */
export const twoLines = (first, second) => h('div', {}, h('div', {}, first), second && h('div.muted', {}, second));

/** @param {string} label @param {number} used @param {number} limit @param {(n: number) => string} format @returns {Content} */
export const meter = (label, used, limit, format) =>
  h('span.meter', {}, limit > 0 && h('progress', { value: used, max: limit, 'aria-label': label }), format(used), limit > 0 && muted(`of ${format(limit)}`));

/** Has the browser save a file. @param {string} name @param {Blob} content @returns {void} */
export function download(name, content) {
  const url = URL.createObjectURL(content);
  h('a', { href: url, download: name }).click();
  URL.revokeObjectURL(url);
}

/** @param {string} title @param {Content} subtitle @param {...Content} actions @returns {HTMLElement} */
export const heading = (title, subtitle, ...actions) =>
  h('header.heading', {}, h('div', {}, h('h1', {}, title), h('p.subtitle', {}, subtitle)), h('div.actions', {}, actions));

/** @param {string} title @param {Content} content @param {...Content} actions @returns {HTMLElement} */
export const card = (title, content, ...actions) =>
  h('section.card', { 'data-key': title }, h('header', {}, h('h2', {}, title), h('div.actions', {}, actions)), content);

/** @param {Record<string, Content>} figures By label. Empty ones are left out. @returns {HTMLElement} */
export const tiles = (figures) =>
  h('dl.tiles', {}, Object.entries(figures).map(([label, figure]) => figure && h('div.card', {}, h('dt', {}, label), h('dd', {}, figure))));

/** @param {Record<string, Content>} values By label. Empty ones are left out. @returns {HTMLElement} */
export const facts = (values) =>
  h('dl.facts', {}, Object.entries(values).map(([label, value]) => value && [h('dt', {}, label), h('dd', {}, value)]));

/** Shows arguments or a definition. @param {object} [table] @returns {Content} */
export function pairs(table) {
  const entries = Object.entries(table ?? {});
  return entries.length > 0 && h('span.pairs', {}, entries.map(([key, value]) =>
    h('code', {}, muted(`${key} `), typeof value === 'string' && value ? value : JSON.stringify(value))));
}

// Brief notices of what an action did.
import { h } from '../core/dom.js';

/** Where notices appear, and are read out. */
export const toasts = h('div.toasts', { role: 'status' });

/** @param {string} text @param {'good' | 'bad'} tone @returns {void} */
export function toast(text, tone = 'good') {
  const notice = h(`p.${tone}`, {}, text);
  toasts.append(notice);
  setTimeout(() => notice.remove(), tone === 'bad' ? 12_000 : 5000);
}

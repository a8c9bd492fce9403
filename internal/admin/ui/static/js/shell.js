// What surrounds every page: the navigation, and the keys that work everywhere.
import { h, svg } from './core/dom.js';
import { href } from './core/router.js';
import { logOut, may, session } from './core/session.js';
import { toggleTheme } from './core/theme.js';
import { button } from './widgets/basics.js';
import { toasts } from './widgets/toast.js';

/** @param {KeyboardEvent} event @returns {void} */
function focusSearchOnSlash(event) {
  const search = document.querySelector('main [type=search]');
  if (event.key !== '/' || !search || event.target.closest('input:not([type=checkbox]), select, dialog')) return;
  event.preventDefault();
  search.select();
}

/** @param {Record<string, import('./core/router.js').Page>} pages @returns {{main: HTMLElement, markSection: (name: string) => void}} */
export function showShell(pages) {
  const main = h('main', { tabindex: -1 });
  const links = Object.entries(pages)
    .filter(([, page]) => page.icon && may(page.tag))
    .map(([name, page]) => h('a', { href: href(name), 'data-page': name },
      svg('svg', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: page.icon })), page.title));
  document.body.replaceChildren(
    button('Skip to content', () => main.focus(), 'skip'),
    h('div.shell', {},
      h('aside', {},
        h('div.brand', {}, h('img', { src: 'logo.svg', alt: '', width: 30, height: 30 }), 'Warren'),
        h('nav', { 'aria-label': 'Pages' }, links),
        h('div.account', {},
          h('p', {}, 'Logged in as ', h('strong', {}, session.user.name)),
          button('Theme', toggleTheme), button('Log out', logOut))),
      main),
    toasts);
  document.addEventListener('keydown', focusSearchOnSlash);
  /** @param {string} name @returns {void} */
  const markSection = (name) => links.forEach((link) => link.setAttribute('aria-current', link.dataset.page === name ? 'page' : 'false'));
  return { main, markSection };
}

// The login. It lasts as long as the tab, and is no cookie, so another site cannot use it.

const storageKey = 'warren.authorization';
const startKey = 'warren.login-time';

/** @typedef {{name: string, tags: string[], login_session_timeout?: number}} User */

/** @type {{user: User}} */
export const session = { user: { name: '', tags: [] } };

/** @returns {string | null} */
export const authorization = () => sessionStorage.getItem(storageKey);

/** @param {string} name @param {string} password @returns {void} */
export function remember(name, password) {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  store(`Basic ${btoa(String.fromCharCode(...bytes))}`);
}

/** @param {string} token @returns {void} */
export const rememberToken = (token) => store(`Bearer ${token}`);

/** @param {string} header @returns {void} */
function store(header) {
  sessionStorage.setItem(storageKey, header);
  sessionStorage.setItem(startKey, Date.now());
}

/** Logs out once the login is older than the server allows. It looks at the clock, as timers stop while a machine sleeps. @returns {void} */
export function watchExpiry() {
  const minutes = session.user.login_session_timeout;
  if (!minutes) return;
  if (Date.now() - sessionStorage.getItem(startKey) >= minutes * 60_000) logOut();
  else setTimeout(watchExpiry, 1000);
}

/** @returns {void} */
export const forget = () => sessionStorage.removeItem(storageKey);

/** Reloads, so that nothing of this user's stays in memory. @returns {void} */
export function logOut() {
  forget();
  location.reload();
}

/** Says what to offer; the server decides what is allowed. @param {string | string[]} [tag] One of them will do, and none means anyone. @returns {boolean} */
export const may = (tag) => !tag || [tag, 'administrator'].flat().some((wanted) => session.user.tags.includes(wanted));

// Logs in through an identity provider: the browser goes there, and comes back with a code that the node exchanges for a token.
import { rememberToken } from './session.js';

const root = new URL('../../', import.meta.url);
// RabbitMQ's path, so that a provider which knows that broker needs no change.
const redirect = new URL('js/oidc-oauth/login-callback.html', root).href;
const pendingKey = 'warren.sign-on';

/** @param {string} step @param {Record<string, string>} [body] @returns {Promise<object>} */
async function call(step, body) {
  const response = await fetch(new URL(`login/${step}`, root), { method: body ? 'POST' : 'GET', credentials: 'omit', body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.reason);
  return answer;
}

/** @returns {Promise<{sign_on: boolean, passwords: boolean}>} */
export const loginOptions = () => call('options').catch(() => ({ sign_on: false, passwords: true }));

/** Leaves the page. @returns {Promise<void>} */
export async function beginSignOn() {
  const { address, state, verifier } = await call('begin', { redirect });
  sessionStorage.setItem(pendingKey, JSON.stringify({ state, verifier, page: location.hash }));
  location.assign(address);
}

/** Goes back to the page at which the login began. @returns {Promise<void>} */
export async function finishSignOn() {
  const answer = new URLSearchParams(location.search);
  const pending = JSON.parse(sessionStorage.getItem(pendingKey));
  sessionStorage.removeItem(pendingKey);
  if (!pending || pending.state !== answer.get('state')) throw new Error('This login did not begin in this tab.');
  if (answer.has('error')) throw new Error(`The identity provider refused: ${answer.get('error_description') ?? answer.get('error')}`);
  const { token } = await call('finish', { redirect, code: answer.get('code'), verifier: pending.verifier });
  rememberToken(token);
  location.replace(new URL(pending.page, root));
}

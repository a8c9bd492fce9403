// The login form.
import { get } from './core/api.js';
import { h } from './core/dom.js';
import { authorization, forget, remember, session, watchExpiry } from './core/session.js';
import { beginSignOn, loginOptions } from './core/sign-on.js';
import { field } from './widgets/fields.js';

/** @returns {Promise<string>} Why the stored login does not work, or "". */
async function identify() {
  try {
    session.user = await get('whoami');
    watchExpiry();
    return '';
  } catch (error) {
    forget();
    return error.status === 401 ? `Login refused: ${error.message}` : error.message;
  }
}

/** Resolves once a user is logged in. @returns {Promise<void>} */
export async function logIn() {
  if (!JSON.rawJSON) {
    document.body.replaceChildren(h('main.login', {}, h('p', {}, 'This browser would round large numbers. Use Chrome 123, Firefox 135, Safari 18.4, or a later one.')));
    throw new Error('JSON.rawJSON is missing');
  }
  const refusal = authorization() ? await identify() : undefined;
  if (refusal === '') return;
  const offered = await loginOptions();
  const problem = h('p.problem', { role: 'alert' }, offered.sign_on ? refusal : undefined);
  const signOn = h('button', { type: 'button' }, 'Log in with single sign-on');
  signOn.onclick = () => beginSignOn().catch((error) => {
    problem.textContent = error.message;
  });
  const form = h('form.card', {},
    h('img', { src: 'logo.svg', alt: '', width: 48, height: 48 }),
    h('h1', {}, 'Log in to Warren'),
    offered.passwords && field('Username', 'username', { required: true, autocomplete: 'username' }),
    offered.passwords && field('Password', 'password', { type: 'password', autocomplete: 'current-password' }),
    problem,
    offered.passwords && h('button.primary', {}, 'Log in'),
    offered.sign_on && signOn);
  document.body.replaceChildren(h('main.login', {}, form));
  form.elements[0].focus();
  await new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      remember(form.elements.username.value, form.elements.password.value);
      problem.textContent = await identify();
      if (!problem.textContent) resolve();
    };
  });
}

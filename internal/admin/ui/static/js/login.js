// The login form.
import { get } from './core/api.js';
import { h } from './core/dom.js';
import { authorization, forget, remember, session, watchExpiry } from './core/session.js';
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
  if (authorization() && !(await identify())) return;
  const problem = h('p.problem', { role: 'alert' });
  const form = h('form.card', {},
    h('img', { src: 'logo.svg', alt: '', width: 48, height: 48 }),
    h('h1', {}, 'Log in to Warren'),
    field('Username', 'username', { required: true, autocomplete: 'username' }),
    field('Password', 'password', { type: 'password', autocomplete: 'current-password' }),
    problem,
    h('button.primary', {}, 'Log in'));
  document.body.replaceChildren(h('main.login', {}, form));
  form.elements.username.focus();
  await new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      remember(form.elements.username.value, form.elements.password.value);
      problem.textContent = await identify();
      if (!problem.textContent) resolve();
    };
  });
}

// Modal dialogs. The browser traps focus in them, closes them on Escape, and gives focus back.
import { send } from '../core/api.js';
import { h } from '../core/dom.js';
import { refresh } from '../core/router.js';
import { button } from './basics.js';
import { toast } from './toast.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{report: (text: string) => void, cancelled: () => boolean}} Progress */

/** @param {string} title @param {Content} content @param {string} style @returns {HTMLDialogElement} */
export function showDialog(title, content, style = '') {
  const dialog = h(`dialog.${style}`, { 'aria-label': title, onclose: () => dialog.remove() }, h('h2', {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Shows a form. If submit fails, the form stays, with the reason; otherwise the notice that it returns is shown.
 * @param {{title: string, action: string, content: Content, danger?: boolean, style?: string,
 *   submit: (values: Record<string, string>, progress: Progress) => Promise<string>}} form
 * @returns {void}
 */
export function formDialog({ title, action, content, danger, style, submit }) {
  const problem = h('p.problem', { role: 'alert' });
  const note = h('span.muted', { role: 'status' });
  const confirm = h(danger ? 'button.destroy' : 'button.primary', {}, action);
  /** @type {Progress} */
  const progress = { report: (text) => { note.textContent = text; }, cancelled: () => !dialog.open };
  /** @param {SubmitEvent} event @returns {Promise<void>} */
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    problem.textContent = '';
    try {
      toast(await submit(Object.fromEntries(new FormData(event.target)), progress));
      dialog.close();
    } catch (error) {
      if (!dialog.open) toast(error.message, 'bad');
      problem.textContent = error.message;
      confirm.disabled = false;
      confirm.focus();
    }
    refresh();
  };
  const dialog = showDialog(title,
    h('form', { onsubmit }, content, problem, h('footer', {}, note, button('Cancel', () => dialog.close()), confirm)), style);
}

/**
 * Asks before it sends a DELETE.
 * @param {{action?: string, subject: string, warning: string, route: string, body?: object, then?: () => void}} removal
 * @returns {void}
 */
export function confirmRemoval({ action = 'Delete', subject, warning, route, body, then }) {
  formDialog({
    title: `${action} ${subject}?`, action, danger: true, content: h('p', {}, warning),
    submit: async () => {
      await send('DELETE', route, body);
      then?.();
      return `${action.replace(/e?$/, 'ed')} ${subject}.`;
    },
  });
}

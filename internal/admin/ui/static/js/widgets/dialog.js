// Modal dialogs. The browser traps focus in them, closes them on Escape, and gives focus back.
import { only, queryString, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { refresh } from '../core/router.js';
import { button, facts } from './basics.js';
import { toast } from './toast.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{report: (text: string) => void, cancelled: () => boolean}} Progress */
/** @typedef {Record<string, string>} Values */

/** Only one is open at a time. @param {string} title @param {Content} content @param {string} style @returns {HTMLDialogElement} */
export function showDialog(title, content, style = '') {
  document.querySelector('dialog[open]')?.close();
  const dialog = h(`dialog.${style}`, { 'aria-label': title, onclose: () => dialog.remove() }, h('h2', {}, title), content);
  // The second click of the double click that opened it must not press what has appeared under the pointer.
  dialog.addEventListener('click', (event) => {
    if (event.detail < 2 || !event.target.closest('button')) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Marks the control whose key comes first in a refusal, and returns the refusal after that control's label. @param {HTMLFormElement} form @param {string} reason @returns {string} */
function blame(form, reason) {
  const keys = reason.match(/[\w-]+/g) ?? [];
  const controls = [...form.elements].filter((control) => control.dataset.blame);
  const control = keys.map((key) => controls.find((one) => one.dataset.blame === key)).find(Boolean);
  if (!control) return reason;
  control.ariaInvalid = 'true';
  control.focus();
  return `${control.labels[0].querySelector('span').textContent}: ${reason}`;
}

/**
 * Shows a form. If submit fails, the form stays, with the reason; otherwise the notice that it returns is shown.
 * Preview, if given, says what submitting would do. It follows the form, and a submit that it has not kept up with only shows it.
 * @param {{title: string, action: string, content: Content, danger?: boolean, style?: string,
 *   preview?: (values: Values) => Promise<Content>, submit: (values: Values, progress: Progress) => Promise<string>}} form
 * @returns {void}
 */
export function formDialog({ title, action, content, danger, style, preview, submit }) {
  const problem = h('p.problem', { role: 'alert' });
  const note = h('span.muted', { role: 'status' });
  const confirm = h(danger ? 'button.destroy' : 'button.primary', {}, action);
  const outlook = preview && new Outlook(() => preview(values()));
  const form = h('form', {}, content, outlook?.element, problem, h('footer', {}, note, button('Cancel', () => dialog.close()), confirm));
  /** @returns {Values} */
  const values = () => Object.fromEntries(new FormData(form));
  /** @type {Progress} */
  const progress = { report: (text) => { note.textContent = text; }, cancelled: () => !dialog.open };
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    problem.textContent = '';
    form.querySelectorAll('[aria-invalid]').forEach((control) => { control.ariaInvalid = null; });
    try {
      if (await outlook?.hasNews()) throw new Error(`See above what it will do, and press ${action} again.`);
      toast(await submit(values(), progress));
      dialog.close();
    } catch (error) {
      if (!dialog.open) toast(error.message, 'bad');
      confirm.disabled = false;
      confirm.focus();
      problem.textContent = blame(form, error.message);
    }
    refresh();
  };
  form.oninput = () => outlook?.updateSoon();
  const dialog = showDialog(title, form, style);
  outlook?.update();
}

/** What a form would do, as the server last said. */
class Outlook {
  element = h('div.outlook', { role: 'status' });
  #asked = 0;
  #timer = 0;

  /** @param {() => Promise<Content>} ask */
  constructor(ask) {
    this.ask = ask;
  }

  /** @returns {void} */
  updateSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.element.isConnected && this.update(), 250);
  }

  /** @returns {Promise<void>} */
  async update() {
    clearTimeout(this.#timer);
    const mine = ++this.#asked;
    const answer = await this.ask().catch((error) => h('p.muted', {}, error.message));
    if (mine === this.#asked) this.element.replaceChildren(h('div', {}, answer));
  }

  /** Updates it, and reports whether it now warns of something that it did not. Counts may have moved. @returns {Promise<boolean>} */
  async hasNews() {
    const warnings = () => [...this.element.querySelectorAll('.banner')].map((warning) => warning.textContent.replace(/[\d,]+/g, '')).join();
    const seen = warnings();
    await this.update();
    return warnings() !== '' && warnings() !== seen;
  }
}

/**
 * Asks before it sends a DELETE. Hits are the facts of what it will hit, and with a version it hits nothing else. A form's values go in the query.
 * @param {{action?: string, subject: string, hits: Record<string, Content>, warning: Content, fields?: Content, route: string,
 *   version?: string, body?: object, then?: () => void}} removal
 * @returns {void}
 */
export function confirmRemoval({ action = 'Delete', subject, hits, warning, fields, route, version, body, then }) {
  formDialog({
    title: `${action} ${subject}?`, action, danger: true, content: [facts(hits), h('div', {}, warning), fields],
    submit: async (values) => {
      await send('DELETE', route + queryString(values), body, version ? only(version) : {});
      then?.();
      return `${action.replace(/e?$/, 'ed')} ${subject}.`;
    },
  });
}

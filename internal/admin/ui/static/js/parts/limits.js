// The limits of a virtual host or a user.
import { send } from '../core/api.js';
import { count } from '../core/format.js';
import { formDialog } from '../widgets/dialog.js';
import { field, hint } from '../widgets/fields.js';

/** @typedef {Record<string, number>} Limits By key, such as max-connections. A negative one is none. */

/** @param {Limits} limits @returns {string} */
export const describeLimits = (limits = {}) =>
  Object.entries(limits).filter(([, most]) => most >= 0).map(([key, most]) => `${count(most)} ${key.replace('max-', '')}`).join(', ');

/** Writes only those that are edited. @param {string} subject @param {string} route @param {string[]} nouns @param {Limits} present @returns {void} */
export function editLimits(subject, route, nouns, present = {}) {
  const shown = (noun) => JSON.stringify(present[`max-${noun}`])?.replace(/^-.*/, '') ?? '';
  formDialog({
    title: `Limits of ${subject}`, action: 'Save',
    content: [
      nouns.map((noun) => field(`Most ${noun}`, noun, { value: shown(noun), inputmode: 'numeric', pattern: '\\d*', title: 'A whole number', placeholder: 'No limit' })),
      hint('0 allows none. A limit refuses new ones, and closes or deletes nothing.'),
    ],
    submit: async (values) => {
      for (const noun of nouns.filter((one) => values[one] !== shown(one))) {
        if (values[noun]) await send('PUT', `${route}/max-${noun}`, { value: JSON.rawJSON(String(BigInt(values[noun]))) });
        else await send('DELETE', `${route}/max-${noun}`);
      }
      return `Saved the limits of ${subject}.`;
    },
  });
}

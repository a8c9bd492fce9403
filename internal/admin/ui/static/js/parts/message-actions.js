// Deleting, moving, returning, releasing, replaying, erasing and republishing stored messages.
import { only, path, queryString, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { restoreLineEnds } from '../core/line-ends.js';
import { facts } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, hint, row, select, textArea } from '../widgets/fields.js';
import { propertiesEditor } from './headers.js';

/** @typedef {{vhost: string, name: string, kind?: string, version: string, isStream?: boolean, onDone?: () => void}} Source A queue, or a delaying exchange. */
/** @typedef {{count: number, choice: object, scope: string}} Selection Choice is how the API names its messages, and scope says that in words. */
/** @typedef {import('./message-view.js').Message} Message */
/** @typedef {import('../widgets/dialog.js').Progress} Progress */

/** Repeats a call until it is done or cancelled. @param {Source} source @param {string} verb @param {object} body @param {Progress} [progress] @returns {Promise<{done: number, skipped: number, halted?: string}>} */
export async function repeat({ vhost, name, kind, version }, verb, body, progress) {
  const route = path`messages/${vhost}/${name}/${verb}` + queryString({ kind });
  const sum = { done: 0, skipped: 0 };
  let cursor;
  do {
    const outcome = await send('POST', route, { ...body, cursor }, only(version)).catch((error) => {
      throw sum.done > 0 ? new Error(`It stopped after ${plural(sum.done, 'message')}. ${error.message}`) : error;
    });
    Object.assign(sum, { done: sum.done + outcome.count, skipped: sum.skipped + outcome.skipped, halted: outcome.halted });
    cursor = outcome.next;
    progress?.report(`${count(sum.done)} so far`);
  } while (cursor && !sum.halted && !progress?.cancelled());
  return sum;
}

/** @param {Source} source @param {string} verb @param {object} body @param {Progress} progress @returns {Promise<string>} */
async function perform(source, verb, body, progress) {
  const { done, skipped, halted } = await repeat(source, verb, body, progress);
  const stayed = skipped ? ` ${plural(skipped, 'message')} stayed: no longer ready, with nowhere to go, or refused by a full queue.` : '';
  const outcome = `${plural(done, 'message')} ${verb.replace(/e?$/, 'ed')}.${stayed}`;
  if (halted) throw new Error(`${outcome} It stopped there, as ${halted}.`);
  if (done === 0 && skipped > 0) throw new Error(stayed.trim());
  source.onDone?.();
  return outcome;
}

/** @param {[string, string][]} [first] Choices before the usual two. @param {string} [queue] @returns {import('../core/dom.js').Content} */
const targetFields = (first = [], queue = '') => [
  row(select('To', 'kind', [...first, ['queue', 'a queue'], ['exchange', 'an exchange']]), field('Named', 'target', { value: queue })),
  field('Routing key, for an exchange', 'routing_key', { placeholder: 'Empty keeps the original' }),
];

/** @param {Record<string, string>} values @returns {object} */
function targetOf({ kind, target, routing_key: key }) {
  if (kind === 'origin' && (target || key)) throw new Error('To: choose a queue or an exchange, or leave the name and the key empty.');
  if (kind === 'origin') return {};
  if (!target) throw new Error(`Name the ${kind}.`);
  return kind === 'queue' ? { queue: target } : { exchange: target, routing_key: key || undefined };
}

/**
 * @typedef {object} Action
 * @property {string} note What it does.
 * @property {boolean} [danger]
 * @property {(source: Source) => import('../core/dom.js').Content} [fields]
 * @property {(values: Record<string, string>) => object} [body]
 */

/** By the label of their buttons, which is the API's verb. @type {Record<string, Action>} */
const actions = {
  Move: { note: 'Each leaves only once it is safe where it went.', fields: () => targetFields(), body: targetOf },
  Return: { note: 'Each dead letter goes back to the queue that it last died in. Other messages stay, and so does one that dies again meanwhile.' },
  Release: { note: 'They stop waiting, and consumers may have them at once.' },
  Delete: { note: 'They are removed, and not dead-lettered. Those that consumers hold stay.', danger: true },
  Replay: {
    note: 'Copies join the end of the queue, marked as redelivered. The originals stay.',
    fields: ({ name, isStream }) => field('To the queue', 'queue', { value: isStream ? '' : name, required: true }),
    body: ({ queue }) => ({ queue }),
  },
  Erase: { note: 'They are gone from the history for good, on every replica.', danger: true },
};

/** Asks, and then acts. @param {string} verb @param {Source} source @param {Selection} selection @returns {void} */
export function actOnMessages(verb, source, selection) {
  const { note, danger, fields, body } = actions[verb];
  formDialog({
    title: `${verb} ${plural(selection.count, 'message')}?`, action: verb, danger,
    content: [
      facts({ [source.kind ? 'Exchange' : 'Queue']: source.name, 'Virtual host': source.vhost, Messages: selection.scope }),
      h('p', {}, note), fields?.(source),
    ],
    submit: (values, progress) => perform(source, verb.toLowerCase(), { ...selection.choice, ...body?.(values) }, progress),
  });
}

/** @param {Message} message @returns {{queue?: string, reason?: string}} Where it last died, and why. */
export function lastDeath({ properties }) {
  const { queue, reason } = properties.headers?.['x-death']?.[0] ?? {};
  return typeof queue === 'string' && typeof reason === 'string' ? { queue, reason } : {};
}

/** Sends only what was edited. @param {Source} source @param {Message} message A whole one. @returns {void} */
export function republishMessage(source, message) {
  const editor = propertiesEditor(message.properties, message.header_types);
  const unedited = JSON.stringify(editor.read());
  const encoding = message.payload_encoding;
  const origin = lastDeath(message).queue;
  formDialog({
    title: 'Edit and republish', action: 'Republish', style: 'wide',
    content: [
      hint(`From ${source.name} in virtual host ${source.vhost}. What you leave alone keeps its bytes.`),
      textArea(encoding === 'base64' ? 'Payload (base64)' : 'Payload', 'payload', message.payload, { rows: 6 }),
      origin ? targetFields([['origin', `${origin}, where it died`]]) : targetFields([], source.kind ? '' : source.name),
      checkbox('Keep the original', 'keep'),
      editor.element,
    ],
    submit: (values, progress) => {
      const payload = restoreLineEnds(message.payload, values.payload);
      const edited = editor.read();
      return perform(source, 'republish', {
        ids: [message.id], keep: Boolean(values.keep), ...targetOf(values),
        ...payload !== message.payload && { payload, payload_encoding: encoding },
        ...JSON.stringify(edited) !== unedited && edited,
      }, progress);
    },
  });
}

// Deleting, moving, returning and republishing stored messages.
import { path, queryString, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, json, plural } from '../core/format.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, parseObject, row, select, textArea } from '../widgets/fields.js';

/** @typedef {{vhost: string, name: string, kind?: string}} Source A queue, or a delaying exchange. */
/** @typedef {{ids: string[]} | {all: true}} Selection */
/** @typedef {import('./message-view.js').Message} Message */

/** Repeats a call until it is done or cancelled. @param {Source} source @param {string} verb @param {object} body @param {import('../widgets/dialog.js').Progress} progress @returns {Promise<string>} */
async function perform({ vhost, name, kind }, verb, body, progress) {
  const route = path`messages/${vhost}/${name}/${verb}` + queryString({ kind });
  let done = 0, skipped = 0, cursor;
  do {
    const outcome = await send('POST', route, { ...body, cursor });
    done += outcome.count;
    skipped += outcome.skipped;
    cursor = outcome.next;
    progress.report(`${count(done)} so far`);
  } while (cursor && !progress.cancelled());
  const stayed = skipped ? ` ${plural(skipped, 'message')} stayed: no longer ready, or with nowhere to go.` : '';
  if (done === 0 && skipped > 0) throw new Error(stayed.trim());
  return `${plural(done, 'message')} ${verb.replace(/e?$/, 'ed')}.${stayed}`;
}

/** @param {Selection} selection @returns {string} */
const describe = (selection) => (selection.all ? 'all messages' : plural(selection.ids.length, 'message'));

/** @param {string} [queue] @returns {import('../core/dom.js').Content} */
const targetFields = (queue) => [
  row(select('To', 'kind', ['queue', 'exchange']), field('Named', 'target', { value: queue, required: true })),
  field('Routing key, for an exchange', 'routing_key', { placeholder: 'Empty keeps the original' }),
];

/** @param {Record<string, string>} values @returns {object} */
const targetOf = ({ kind, target, routing_key: key }) => (kind === 'queue' ? { queue: target } : { exchange: target, routing_key: key || undefined });

/** @param {Source} source @param {Selection} selection @returns {void} */
export const deleteMessages = (source, selection) => formDialog({
  title: `Delete ${describe(selection)}?`, action: 'Delete', danger: true,
  content: h('p', {}, `This removes them from ${source.name} for good.`),
  submit: (_, progress) => perform(source, 'delete', selection, progress),
});

/** @param {Source} source @param {Selection} selection @returns {void} */
export const moveMessages = (source, selection) => formDialog({
  title: `Move ${describe(selection)}`, action: 'Move', content: targetFields(),
  submit: (values, progress) => perform(source, 'move', { ...selection, ...targetOf(values) }, progress),
});

/** @param {Source} source @param {Selection} selection @returns {void} */
export const returnMessages = (source, selection) => formDialog({
  title: `Return ${describe(selection)}?`, action: 'Return',
  content: h('p', {}, 'Each dead letter goes back to the queue that it last died in. Other messages stay.'),
  submit: (_, progress) => perform(source, 'return', selection, progress),
});

/**
 * Sends only what was edited, as a form cannot hold every line ending, nor JSON every header type.
 * @param {Source} source @param {Message} message A whole one. @returns {void}
 */
export function republishMessage(source, message) {
  const properties = json(message.properties);
  const encoding = message.payload_encoding;
  const edited = (text, original) => text.replace(/\r\n?/g, '\n') !== original.replace(/\r\n?/g, '\n');
  formDialog({
    title: 'Edit and republish', action: 'Republish', style: 'wide',
    content: [
      textArea(encoding === 'base64' ? 'Payload (base64)' : 'Payload', 'payload', message.payload, { rows: 7 }),
      textArea('Properties (JSON)', 'properties', properties, { rows: 6 }),
      targetFields(source.kind ? '' : source.name),
      checkbox('Keep the original', 'keep'),
    ],
    submit: (values, progress) => perform(source, 'republish', {
      ids: [message.id], keep: Boolean(values.keep), ...targetOf(values),
      ...edited(values.payload, message.payload) && { payload: values.payload, payload_encoding: encoding },
      ...edited(values.properties, properties) && { properties: parseObject('Properties', values.properties) },
    }, progress),
  });
}

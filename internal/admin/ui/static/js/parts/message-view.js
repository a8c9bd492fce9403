// One stored message, in full.
import { path, read } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, exitReason, json, time } from '../core/format.js';
import { badge, button, code, download, facts } from '../widgets/basics.js';
import { showDialog } from '../widgets/dialog.js';
import { typeLabel } from './headers.js';
import { republishMessage } from './message-actions.js';

/**
 * @typedef {{id: string, position: number, state: string, exchange: string, routing_key: string, delivery_count: number, arrived_at: number, due_at?: number,
 *   left_as?: string, left_at?: number, properties: object, header_types?: Record<string, string>, payload: string, payload_encoding: string, payload_bytes: number}} Message
 */

/** More text than this makes a browser crawl. */
const mostCharacters = 1 << 20;

/** @param {Message} message @returns {void} */
function save({ id, payload, payload_encoding: encoding }) {
  const content = encoding === 'base64' ? Uint8Array.from(atob(payload), (c) => c.charCodeAt(0)) : payload;
  download(`message-${id}.bin`, new Blob([content], { type: 'application/octet-stream' }));
}

/** @param {Message} message @returns {import('../core/dom.js').Content} */
function propertiesOf({ properties: { headers = {}, ...others }, header_types: types }) {
  const shown = (value) => (typeof value === 'string' ? value : JSON.stringify(value));
  const typed = Object.entries(headers).map(([name, value]) => [name, [badge(typeLabel(types[name])), code(shown(value))]]);
  return [
    typed.length > 0 && [h('h3', {}, 'Headers'), facts(Object.fromEntries(typed))],
    h('h3', {}, 'Properties'),
    h('pre', { tabindex: 0 }, json(others)),
  ];
}

/** @param {import('./message-actions.js').Source} source @param {Message} listed Its row in a page. @param {boolean} editable @returns {Promise<void>} */
export async function viewMessage(source, { id, position, state }, editable) {
  const { value: message, version } = await read(path`messages/${source.vhost}/${source.name}`, { id, kind: source.kind, history: state === 'history' || undefined });
  if (version !== source.version) throw new Error('The queue has been deleted and declared again. Refresh the page.');
  const whole = message.payload.length <= mostCharacters;
  const dialog = showDialog(`Message ${count(position + 1)}`, [
    facts({
      ID: code(id),
      Exchange: message.exchange || '(default exchange)',
      'Routing key': code(message.routing_key),
      State: message.state,
      Deliveries: count(message.delivery_count),
      Arrived: time(message.arrived_at),
      Due: message.due_at > 0 && time(message.due_at),
      Left: message.left_as && `${exitReason(message.left_as)}, by ${time(message.left_at)}`,
    }),
    h('h3', {}, `Payload, ${bytes(message.payload_bytes)}`, message.payload_encoding === 'base64' && ', as base64', !whole && ' (its start)'),
    h('pre', { tabindex: 0 }, message.payload.slice(0, mostCharacters)),
    propertiesOf(message),
    h('footer', {},
      button('Download', () => save(message)),
      whole && editable && button('Edit and republish', () => republishMessage(source, message)),
      button('Close', () => dialog.close(), 'primary', { autofocus: true })),
  ], 'wide');
}

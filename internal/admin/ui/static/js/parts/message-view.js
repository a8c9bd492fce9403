// One stored message, in full.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, json, time } from '../core/format.js';
import { button, code, facts } from '../widgets/basics.js';
import { showDialog } from '../widgets/dialog.js';
import { republishMessage } from './message-actions.js';

/**
 * @typedef {{id: string, position: number, state: string, exchange: string, routing_key: string, delivery_count: number,
 *   arrived_at: number, due_at?: number, properties: object, payload: string, payload_encoding: string, payload_bytes: number}} Message
 */

/** More text than this makes a browser crawl. */
const mostCharacters = 1 << 20;

/** @param {Message} message @returns {void} */
function download({ id, payload, payload_encoding: encoding }) {
  const content = encoding === 'base64' ? Uint8Array.from(atob(payload), (c) => c.charCodeAt(0)) : payload;
  const url = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  h('a', { href: url, download: `message-${id}.bin` }).click();
  URL.revokeObjectURL(url);
}

/** @param {import('./message-actions.js').Source} source @param {Message} listed Its row in a page. @returns {Promise<void>} */
export async function viewMessage(source, { id, position }) {
  /** @type {Message} */
  const message = await get(path`messages/${source.vhost}/${source.name}`, { id, kind: source.kind });
  const whole = message.payload.length <= mostCharacters;
  const edit = () => {
    dialog.close();
    republishMessage(source, message);
  };
  const dialog = showDialog(`Message ${count(position + 1)}`, [
    facts({
      ID: code(id),
      Exchange: message.exchange || '(default exchange)',
      'Routing key': code(message.routing_key),
      State: message.state,
      Deliveries: count(message.delivery_count),
      Arrived: time(message.arrived_at),
      Due: message.due_at > 0 && time(message.due_at),
    }),
    h('h3', {}, `Payload, ${bytes(message.payload_bytes)}`, message.payload_encoding === 'base64' && ', as base64', !whole && ' (its start)'),
    h('pre', { tabindex: 0 }, message.payload.slice(0, mostCharacters)),
    h('h3', {}, 'Properties'),
    h('pre', { tabindex: 0 }, json(message.properties)),
    h('footer', {},
      button('Download', () => download(message)),
      whole && button('Edit and republish', edit),
      button('Close', () => dialog.close(), 'primary', { autofocus: true })),
  ], 'wide');
}

// Consumers, with those that hold the most first.
import { count } from '../core/format.js';
import { badge, card, clientLink, code, link, muted, status } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

const mostShown = 100;

/** @param {object} consumer @returns {boolean} It has all that its prefetch allows. */
export const isFull = (consumer) => consumer.prefetch_count > 0 && consumer.messages_unacknowledged >= consumer.prefetch_count;

/** @param {object} c @returns {HTMLElement} */
function stateOf(c) {
  if (!c.active) return status('Waiting', '');
  return isFull(c) ? status('Full', 'warn') : status('Active', 'good');
}

/** @param {object[]} consumers @param {'channel' | 'queue'} other The end to name. @param {number} [total] How many there are, with other users'. @returns {HTMLElement} */
export function consumersCard(consumers, other, total = consumers.length) {
  const columns = [
    { label: 'Tag', style: 'name', cell: (c) => code(c.consumer_tag) },
    other === 'channel'
      ? { label: 'Channel', style: 'address', cell: (c) => clientLink('channel', c.channel_details.name) }
      : { label: 'Queue', style: 'name', cell: (c) => link('queue', c.queue.vhost, c.queue.name) },
    other === 'channel' && { label: 'User', cell: (c) => c.channel_details.user },
    { label: 'State', cell: stateOf },
    { label: 'Acks', cell: (c) => [badge(c.ack_required ? 'manual' : 'automatic'), c.exclusive && badge('exclusive')] },
    { label: 'Holds', style: 'number', cell: (c) => count(c.messages_unacknowledged) },
    { label: 'Prefetch', style: 'number', cell: (c) => (c.prefetch_count ? count(c.prefetch_count) : 'no limit') },
  ];
  const shown = consumers.toSorted((a, b) => b.messages_unacknowledged - a.messages_unacknowledged).slice(0, mostShown);
  const empty = total > 0 ? 'They are links, or other users\' clients.' : 'No consumers.';
  return card('Consumers', table(columns, shown, { key: (c) => [c.channel_details.name, c.consumer_tag], empty }),
    total > shown.length && muted(`${count(shown.length)} shown of ${count(total)}`));
}

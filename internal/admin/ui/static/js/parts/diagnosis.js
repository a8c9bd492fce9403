// Says why a queue's messages are not going.
import { h } from '../core/dom.js';
import { count, duration, plural, rate, rateOf } from '../core/format.js';
import { banner } from '../widgets/basics.js';
import { isFull } from './consumers.js';

/** A head that is older than this has been waiting for something. */
const staleMillis = 60_000;

/** @param {object} q @returns {string} Why the ready messages wait. */
function cause(q) {
  const active = q.consumer_details.filter((c) => c.active);
  const [published, delivered, acked] = ['publish', 'deliver_get', 'ack'].map((name) => rateOf(q, name));
  if (q.consumers === 0) return delivered > 0 ? 'It has no consumer, and is only polled.' : 'It has no consumer.';
  if (active.length > 0 && active.every(isFull) && acked === 0) {
    return `Its consumers hold ${plural(q.messages_unacknowledged, 'message')}, all that their prefetch allows, and ack none.`;
  }
  if (rateOf(q, 'redeliver') > delivered / 2) return 'Most deliveries are of messages that consumers have given back.';
  if ((q.arguments['x-group-header'] || q.arguments['x-group-by']) && !active.every(isFull)) return 'Its consumers have room, but the messages wait for earlier ones with the same key.';
  return `It gets ${rate(published)}, and its ${plural(q.consumers, 'consumer')} ${q.consumers === 1 ? 'takes' : 'take'} ${rate(delivered)}.`;
}

/** @param {object} q A queue that is running. @returns {import('../core/dom.js').Content} */
export function diagnosis(q) {
  const growth = q.messages_ready_details.rate;
  const say = (title, why, tone = 'warn') => banner([h('strong', {}, title), why], tone);
  if (q.type === 'stream') return false;
  if (q.messages_ready > 0 && growth >= 1) return say(`Growing by ${rate(growth)}.`, cause(q));
  if (q.messages_ready > 0 && growth <= -1) return say(`Draining by ${rate(-growth)}.`, `At that rate it is empty in ${duration(q.messages_ready / -growth)}.`, 'info');
  if (q.messages_ready > 0 && (q.consumers === 0 || q.head_message_age > staleMillis || rateOf(q, 'deliver_get') === 0)) {
    return say(`${count(q.messages_ready)} ready, and not going down.`, cause(q));
  }
  return q.messages_dlx > 0 && say(`${plural(q.messages_dlx, 'dead letter')} cannot go on.`, 'The dead-letter exchange is missing, has no route, or leads to a queue that is full or down.');
}

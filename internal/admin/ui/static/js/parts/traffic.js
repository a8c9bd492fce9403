// The depth and rate charts of a queue, or of the whole cluster.
import { h } from '../core/dom.js';
import { count, rate, rateOf } from '../core/format.js';
import { chart, record } from '../widgets/chart.js';

/** @typedef {{depths: import('../widgets/chart.js').Sample[], rates: import('../widgets/chart.js').Sample[]}} Traffic */

/** @typedef {{messages_ready?: number, messages_unacknowledged?: number, messages_retrying?: number, messages_delayed?: number, messages_dlx?: number}} Depth */

/** @param {Depth} depth @returns {number} The messages that wait for a retry, their time or a dead-letter target. */
const waitingIn = (depth) => (depth.messages_retrying ?? 0) + (depth.messages_delayed ?? 0) + (depth.messages_dlx ?? 0);

/** @param {string} subject @param {Depth} totals @param {{message_stats?: object}} owner @returns {Traffic} */
export const recordTraffic = (subject, totals, owner) => ({
  depths: record(`depths ${subject}`, { Ready: totals.messages_ready ?? 0, Unacked: totals.messages_unacknowledged ?? 0, Waiting: waitingIn(totals) }),
  rates: record(`rates ${subject}`, { Published: rateOf(owner, 'publish'), Delivered: rateOf(owner, 'deliver_get'), Acked: rateOf(owner, 'ack') }),
});

/** @param {Traffic} traffic @returns {HTMLElement} */
export const trafficCharts = ({ depths, rates }) =>
  h('div.columns', { 'data-key': 'traffic' }, chart('Message rates', rates, rate), chart('Queued messages', depths, count));

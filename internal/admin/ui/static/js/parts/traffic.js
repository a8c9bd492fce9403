// The depth and rate charts of a queue, or of the whole cluster, over a chosen period.
import { nodeTime } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, rate, rateOf } from '../core/format.js';
import { chart, record, withPast } from '../widgets/chart.js';
import { options } from '../widgets/fields.js';

/** @typedef {import('../widgets/chart.js').Sample} Sample */
/** @typedef {import('../core/router.js').View} View */
/** @typedef {{depths: import('../widgets/chart.js').Stretches, rates: import('../widgets/chart.js').Stretches, periods: [string, string][]}} Traffic */
/** @typedef {{step: number, longest: number}} Kept How the node keeps a subject's past, in seconds. */

/** @type {Kept} */
export const keptOfTotals = { step: 10, longest: 86_400 };
/** @type {Kept} */
export const keptOfQueues = { step: 60, longest: 3600 };

/** @type {[string, string][]} */
const periods = [['60', 'Last minute'], ['600', 'Last 10 minutes'], ['3600', 'Last hour'], ['28800', 'Last 8 hours'], ['86400', 'Last day']];
const mostSamples = 180;

/** @param {View} view @returns {number} In seconds. */
const periodOf = ({ query }) => Number(periods.find(([seconds]) => seconds === query.period)?.[0] ?? 600);

/** @param {View} view @param {Kept} kept @returns {import('../core/api.js').Query} The parameters that ask for the past. */
export function pastQuery(view, { step }) {
  const age = periodOf(view);
  const increment = step * Math.ceil(age / mostSamples / step);
  return { lengths_age: age, lengths_incr: increment, msg_rates_age: age + increment, msg_rates_incr: increment };
}

/** @param {object} totals @returns {Sample[]} */
function pastDepths({ messages_details: all, messages_ready_details: ready, messages_unacknowledged_details: unacked }) {
  return (all?.samples ?? []).map(({ sample, timestamp }, index) => {
    const values = { Ready: ready.samples[index].sample, Unacked: unacked.samples[index].sample };
    return { at: timestamp, values: { ...values, Waiting: Math.max(sample - values.Ready - values.Unacked, 0) } };
  });
}

/** Each is the mean since the sample before it. @param {object} counts @param {Sample[]} depths @returns {Sample[]} */
function pastRates(counts, depths) {
  if (!counts) return depths.map(({ at }) => ({ at, values: { Published: 0, Delivered: 0, Acked: 0 } }));
  const mean = (name, index) => {
    const [later, earlier] = counts[`${name}_details`].samples.slice(index, index + 2);
    return (later.sample - earlier.sample) * 1000 / (later.timestamp - earlier.timestamp);
  };
  return (counts.publish_details.samples ?? []).slice(0, -1).map(({ timestamp }, index) =>
    ({ at: timestamp, values: { Published: mean('publish', index), Delivered: mean('deliver_get', index), Acked: mean('ack', index) } }));
}

/** @param {string} subject @param {object} totals @param {{message_stats?: object}} owner @param {View} view @param {Kept} kept @returns {Traffic} */
export function recordTraffic(subject, totals, owner, view, kept) {
  const { messages: all, messages_ready: ready, messages_unacknowledged: unacked } = totals;
  const depths = record(`depths ${subject}`, { Ready: ready, Unacked: unacked, Waiting: all - ready - unacked });
  const rates = record(`rates ${subject}`, { Published: rateOf(owner, 'publish'), Delivered: rateOf(owner, 'deliver_get'), Acked: rateOf(owner, 'ack') });
  const past = pastDepths(totals);
  if (!totals.messages_details.samples) return { depths, rates, periods: [] }; // The node keeps none, or not for this user.
  const since = nodeTime() - periodOf(view) * 1000;
  const stepMillis = pastQuery(view, kept).lengths_incr * 1000;
  return {
    depths: withPast(depths, past, since, stepMillis), rates: withPast(rates, pastRates(owner.message_stats, past), since, stepMillis),
    periods: periods.filter(([seconds]) => seconds <= kept.longest),
  };
}

/** @param {Traffic} traffic @param {View} view @returns {HTMLElement} */
export function trafficCharts({ depths, rates, periods: offered }, view) {
  const chooser = offered.length > 0 &&
    h('select', { 'aria-label': 'Period', onchange: ({ target }) => view.update({ period: target.value }) }, options(offered, String(periodOf(view))));
  return h('div.columns', { 'data-key': 'traffic' }, chart('Message rates', rates, rate), chart('Queued messages', depths, count, chooser));
}

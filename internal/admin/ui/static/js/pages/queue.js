// One queue.
import { get, path, read } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, duration, exitReason, plural, rate, rateOf } from '../core/format.js';
import { goBackTo, href } from '../core/router.js';
import { bindingsCard } from '../parts/bindings.js';
import { consumersCard } from '../parts/consumers.js';
import { diagnosis } from '../parts/diagnosis.js';
import { publish } from '../parts/publish.js';
import { readersCard } from '../parts/readers.js';
import { replicasCard } from '../parts/replicas.js';
import { keptOfQueues, pastQuery, recordTraffic, trafficCharts } from '../parts/traffic.js';
import { badge, banner, button, card, clientLink, code, facts, heading, link, muted, nodeLink, pairs, tiles } from '../widgets/basics.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { table } from '../widgets/table.js';

/** @typedef {import('../core/dom.js').Content} Content */

/** @param {number} [n] @returns {string} */
const countOrUnknown = (n) => (n === undefined ? 'unknown, as it is down' : count(n));

/** @param {string} route @returns {Promise<void>} */
async function purge(route) {
  const { value: q, version } = await read(route);
  confirmRemoval({
    action: 'Purge', subject: q.name, route: `${route}/contents`, version,
    hits: { Queue: q.name, 'Virtual host': q.vhost, 'Messages to remove': countOrUnknown(q.messages && q.messages - q.messages_unacknowledged), Consumers: countOrUnknown(q.consumers) },
    warning: `Those that consumers hold stay. ${q.messages_history > 0 ? 'The others can be replayed from its history.' : 'The others are removed for good.'}`,
  });
}

/** @param {string} route @returns {Promise<void>} */
async function remove(route) {
  const { value: q, version } = await read(route);
  confirmRemoval({
    subject: q.name, route, version, then: () => goBackTo('queues'),
    hits: { Queue: q.name, 'Virtual host': q.vhost, Messages: countOrUnknown(q.messages), History: q.messages_history > 0 && count(q.messages_history), Consumers: countOrUnknown(q.consumers) },
    warning: 'The queue, its bindings and its messages are removed for good, and its consumers are cancelled.',
  });
}

/** @param {object} q @returns {Content} */
function actions({ vhost, name, type, state, exclusive, may }) {
  const route = path`queues/${vhost}/${name}`;
  const isOpen = state !== 'down' && !exclusive;
  return [
    isOpen && may.read && h('a.button.primary', { href: href('messages', { vhost, name }) }, 'Browse messages'),
    state !== 'down' && may.publish && button('Publish', () => publish(vhost, 'amq.default', name)),
    isOpen && may.read && type !== 'stream' && button('Purge', () => purge(route), 'danger'),
    !exclusive && may.configure && button('Delete', () => remove(route), 'danger'),
  ];
}

/** @param {object} q @returns {HTMLElement} */
function figures(q) {
  const browse = (n, show) => n > 0 && (q.may.read ? h('a', { href: href('messages', { vhost: q.vhost, name: q.name, show }) }, count(n)) : count(n));
  const shared = { 'Oldest message': duration(q.head_message_age / 1000), In: rate(rateOf(q, 'publish')), Out: rate(rateOf(q, 'deliver_get')) };
  if (q.type === 'stream') return tiles({ Messages: count(q.messages), 'First offset': count(q.first_offset), 'Next offset': count(q.next_offset), ...shared });
  return tiles({
    Ready: count(q.messages_ready),
    Unacked: count(q.messages_unacknowledged),
    'Waiting to retry': browse(q.messages_retrying, 'waiting'),
    Delayed: browse(q.messages_delayed, 'waiting'),
    'In the history': browse(q.messages_history, 'history'),
    ...shared,
    'Consumer capacity': q.consumers > 0 && `${Math.round(q.consumer_utilisation * 100)}%`,
  });
}

/** @param {Record<string, number>} counts @returns {string} */
const byReason = (counts) => Object.entries(counts).map(([reason, n]) => `${count(n)} ${exitReason(reason)}`).join(', ');

/** @param {object} q @returns {HTMLElement} */
const details = (q) => card('Details', facts({
  State: q.state,
  Node: nodeLink(q.node),
  Owner: q.owner_pid_details && clientLink('connection', q.owner_pid_details.name),
  'Message bytes': bytes(q.message_bytes),
  Arguments: pairs(q.arguments),
  Policy: q.policy && h('a', { href: href('policies') }, q.policy),
  'Operator policy': q.operator_policy && h('a', { href: href('policies') }, q.operator_policy),
  'In effect': pairs(q.effective_policy_definition),
  'Published by way of': q.incoming?.map((flow) => h('div', {}, link('exchange', q.vhost, flow.exchange), muted(` ${count(flow.publish)}`))),
  Dropped: byReason(q.messages_dropped),
  'Passed on': byReason(q.messages_forwarded),
  'Remembered keys': q.deduplication_keys > 0 && count(q.deduplication_keys),
  'Missed by readers': q.messages_overtaken > 0 && count(q.messages_overtaken),
}));

/** Counting reads the queue, so it is done on request. @param {object} q @param {import('../core/router.js').View} view @returns {HTMLElement} */
function keysCard({ vhost, name }, { state, redraw }) {
  const find = async () => {
    state.keys = await get(path`messages/${vhost}/${name}/groups`);
    redraw();
  };
  const { groups = [], scanned, total } = state.keys ?? {};
  const columns = [
    { label: 'Key', style: 'name', cell: (g) => h('a', { href: href('messages', { vhost, name, search: g.key }) }, code(g.key)) },
    { label: 'Messages', style: 'number', cell: (g) => count(g.messages) },
  ];
  return card('Deepest keys', table(columns, groups, { key: (g) => g.key, empty: state.keys ? 'No message has a key.' : 'Counting takes up to five seconds.' }),
    scanned < total && muted(`Among the first ${plural(scanned, 'message')}`), button('Count keys', find));
}

/** @type {import('../core/router.js').Page} */
export const queue = {
  title: 'Queue',
  section: () => 'queues',
  async load(view) {
    const { vhost, name } = view.query;
    const route = path`queues/${vhost}/${name}`;
    const [q, bindings] = await Promise.all([get(route, pastQuery(view, keptOfQueues)), get(`${route}/bindings`)]);
    const replicas = q.durable && !q.exclusive && await get(path`replicas/${vhost}/${name}`);
    return { q, bindings, replicas, traffic: q.state !== 'down' && recordTraffic(route, q, q, view, keptOfQueues) };
  },
  render: ({ q, bindings, replicas, traffic }, view) => [
    heading(q.name, [`Queue in virtual host ${q.vhost} `, badge(q.type, 'info'), badge(q.durable ? 'durable' : 'transient'),
      q.exclusive && badge('exclusive'), q.auto_delete && badge('auto-delete')], actions(q)),
    traffic ? [diagnosis(q), figures(q), trafficCharts(traffic, view)] : banner('No node in reach serves this queue, so its depth is unknown.', 'bad'),
    traffic && (q.type === 'stream' ? readersCard(q) : consumersCard(q.consumer_details, 'channel', q.consumers)),
    traffic && (q.arguments['x-group-header'] || q.arguments['x-group-by']) && q.may.read && keysCard(q, view),
    replicas && replicasCard(replicas, q),
    h('div.columns', {}, details(q), bindingsCard('Bindings', bindings.filter((b) => b.source), q.may.write && !q.exclusive && { vhost: q.vhost, destination: q.name })),
  ],
};

// One queue.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes } from '../core/format.js';
import { go, href } from '../core/router.js';
import { bindingsCard } from '../parts/bindings.js';
import { publish } from '../parts/publish.js';
import { replicasCard } from '../parts/replicas.js';
import { recordTraffic, trafficCharts } from '../parts/traffic.js';
import { badge, banner, button, card, code, facts, heading, pairs, status } from '../widgets/basics.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { table } from '../widgets/table.js';

/** @type {import('../widgets/table.js').Column[]} */
const consumerColumns = [
  { label: 'Tag', style: 'name', cell: (c) => code(c.consumer_tag) },
  { label: 'Channel', style: 'name', cell: (c) => c.channel_details?.name },
  { label: 'State', cell: (c) => (c.active === false ? status('Waiting', '') : status('Active', 'good')) },
  { label: 'Acks', cell: (c) => [badge(c.ack_required ? 'manual' : 'automatic'), c.exclusive && badge('exclusive')] },
  { label: 'Prefetch', style: 'number', cell: (c) => c.prefetch_count || 'no limit' },
];

/** @param {{vhost: string, name: string}} queue @returns {HTMLElement[]} */
function actions({ vhost, name }) {
  const route = path`queues/${vhost}/${name}`;
  return [
    h('a.button.primary', { href: href('messages', { vhost, name }) }, 'Browse messages'),
    button('Publish', () => publish(vhost, 'amq.default', name)),
    button('Purge', () => confirmRemoval({ action: 'Purge', subject: name, warning: 'Every ready message is removed for good.', route: `${route}/contents` }), 'danger'),
    button('Delete', () => confirmRemoval({ subject: name, warning: 'The queue and its messages are removed for good.', route, then: () => go('queues') }), 'danger'),
  ];
}

/** @param {object} q @returns {HTMLElement} */
const details = (q) => card('Details', facts({
  State: q.state,
  Node: q.node,
  'Message bytes': bytes(q.message_bytes),
  Arguments: pairs(q.arguments),
  Policy: q.policy,
  'Operator policy': q.operator_policy,
  'In effect': pairs(q.effective_policy_definition),
}));

/** @type {import('../core/router.js').Page} */
export const queue = {
  title: 'Queue',
  section: () => 'queues',
  async load({ query: { vhost, name } }) {
    const route = path`queues/${vhost}/${name}`;
    const [q, bindings] = await Promise.all([get(route), get(`${route}/bindings`)]);
    const replicas = q.durable && !q.exclusive && await get(path`replicas/${vhost}/${name}`);
    return { q, bindings, replicas, traffic: q.state !== 'down' && recordTraffic(route, q, q) };
  },
  render: ({ q, bindings, replicas, traffic }) => [
    heading(q.name, [`Queue in vhost ${q.vhost} `, badge(q.type, 'info'), badge(q.durable ? 'durable' : 'transient'),
      q.exclusive && badge('exclusive'), q.auto_delete && badge('auto-delete')], actions(q)),
    traffic ? trafficCharts(traffic) : banner('No node in reach serves this queue, so its depth is unknown.', 'bad'),
    replicas && replicasCard(replicas, q.messages),
    h('div.columns', {}, details(q), bindingsCard('Bindings', bindings.filter((b) => b.source), { vhost: q.vhost, destination: q.name })),
    card('Consumers', table(consumerColumns, q.consumer_details ?? [], { key: (c) => [c.channel_details?.name, c.consumer_tag], empty: 'No consumers.' })),
  ],
};

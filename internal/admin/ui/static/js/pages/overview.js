// The cluster at a glance, beginning with what needs attention.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, duration, exitReason, plural } from '../core/format.js';
import { href } from '../core/router.js';
import { may } from '../core/session.js';
import { attentionCard } from '../parts/attention.js';
import { keptOfTotals, pastQuery, recordTraffic, trafficCharts } from '../parts/traffic.js';
import { badge, banner, card, facts, heading, meter, muted, nodeLink, tiles } from '../widgets/basics.js';
import { table } from '../widgets/table.js';
import { nodeState } from './node.js';

/** @typedef {{clustered: boolean, leader: string, majority: boolean, survives: number, warning?: string, members: object[]}} Cluster */

/** @param {Cluster} cluster @returns {import('../core/dom.js').Content} */
function resilience({ clustered, majority, survives }) {
  if (!majority) return clustered && badge('no majority', 'bad');
  return clustered && (survives > 0 ? badge(`the metadata survives ${plural(survives, 'failure')}`, 'good') : badge('the metadata survives no failure', 'warn'));
}

/** @param {Cluster} cluster @param {object[]} nodes @returns {HTMLElement} */
function nodesCard(cluster, nodes) {
  const ifRunning = (cell) => (n) => (n.running ? cell(n) : muted('unknown'));
  const columns = [
    { label: 'Node', style: 'name', cell: (n) => [nodeLink(n.name), n.zone && muted(` ${n.zone}`)] },
    { label: 'State', cell: nodeState },
    { label: 'Type', cell: (n) => [badge(n.type), cluster.clustered && n.name === cluster.leader && badge('leader', 'info')] },
    { label: 'Memory', cell: ifRunning((n) => meter(`Memory of ${n.name}`, n.mem_used, n.mem_limit, bytes)) },
    { label: 'Free disk', style: 'number', cell: ifRunning((n) => bytes(n.disk_free)) },
    { label: 'Connections', style: 'number', cell: ifRunning((n) => count(n.sockets_used)) },
    { label: 'Uptime', style: 'number', cell: ifRunning((n) => duration(n.uptime / 1000)) },
  ];
  const rows = cluster.members.map((member) => ({ ...member, ...nodes.find((n) => n.name === member.name) }));
  return card('Nodes', table(columns, rows, { key: (n) => n.name, empty: 'No nodes.' }), resilience(cluster));
}

/** A total that lacks what is out of reach is only a least value. @param {object} summary @param {import('../parts/attention.js').Concern[]} concerns @returns {HTMLElement} */
function totals({ object_totals: objects, queue_totals: depth }, concerns) {
  const lacks = (kind) => concerns.some((concern) => concern.kind === kind);
  const total = (n, page, isPartial) => h('a', { href: href(page) }, isPartial && muted('at least '), count(n));
  return tiles({
    Messages: total(depth.messages, 'queues', lacks('down')),
    Queues: total(objects.queues, 'queues'),
    Exchanges: total(objects.exchanges, 'exchanges'),
    Connections: total(objects.connections, 'connections', lacks('node_down')),
    Channels: total(objects.channels, 'channels', lacks('node_down')),
    Consumers: total(objects.consumers, 'channels', lacks('down')),
  });
}

/** @param {Record<string, number>} dropped @returns {import('../core/dom.js').Content} */
const droppedCard = (dropped) => Object.keys(dropped).length > 0 &&
  card('Dropped since the nodes started', facts(Object.fromEntries(Object.entries(dropped).map(([reason, n]) => [exitReason(reason), count(n)]))));

/** @type {import('../core/router.js').Page} */
export const overview = {
  title: 'Overview',
  icon: 'M3 12h4l3-8 4 16 3-8h4',
  showsOutages: true,
  async load(view) {
    const monitors = may('monitoring');
    const [summary, concerns, cluster, nodes] = await Promise.all([
      get('overview', pastQuery(view, keptOfTotals)), get('attention'), monitors && get('cluster'), monitors && get('nodes')]);
    return { summary, concerns, cluster, nodes, traffic: recordTraffic('cluster', summary.queue_totals, summary, view, keptOfTotals) };
  },
  render: ({ summary, concerns, cluster, nodes, traffic }, view) => [
    heading('Overview', [summary.cluster_name !== summary.node && summary.cluster_name, `Warren ${summary.product_version}`, `seen from ${summary.node}`].filter(Boolean).join(' · ')),
    cluster?.clustered && !cluster.majority && banner([h('strong', {}, 'No majority:'), `${cluster.warning}.`], 'bad'),
    attentionCard(concerns),
    totals(summary, concerns),
    concerns.some(({ kind }) => kind === 'node_down' || kind === 'down') && h('p.muted', {}, 'The charts leave out what is down, in the past too.'),
    trafficCharts(traffic, view),
    cluster && nodesCard(cluster, nodes),
    droppedCard(summary.messages_dropped),
  ],
};

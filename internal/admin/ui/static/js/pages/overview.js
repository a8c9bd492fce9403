// The cluster at a glance.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, duration, plural } from '../core/format.js';
import { may } from '../core/session.js';
import { recordTraffic, trafficCharts } from '../parts/traffic.js';
import { badge, banner, card, heading, muted, status, tiles } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

/** @typedef {{clustered: boolean, leader: string, majority: boolean, survives: number, warning?: string, members: object[]}} Cluster */

/** @param {string} name @returns {Promise<string>} Why a health check fails, or "". */
const failure = (name) => get(`health/checks/${name}`).then(() => '', (error) => (error.status === 503 ? error.message : Promise.reject(error)));

/** @param {Cluster | false} cluster @param {{alarm: string, damage: string, down: string}} failures @returns {import('../core/dom.js').Content} */
const alarms = (cluster, { alarm, damage, down }) => [
  alarm && banner(`Publishers are blocked: ${alarm}.`, 'bad'),
  damage && banner(`Storage: ${damage}.`, 'bad'),
  down && banner(`Queues are down, and in no total: ${down}.`, 'bad'),
  cluster && [
    cluster.clustered && !cluster.majority && banner('This node does not reach a majority of the cluster.', 'bad'),
    cluster.members.filter((m) => !m.running).map((m) => banner(`Node ${m.name} is down.`, 'bad')),
    cluster.warning && banner(cluster.warning, 'warn'),
  ],
];

/** @param {Cluster} cluster @param {object[]} nodes @returns {HTMLElement} */
function nodesCard(cluster, nodes) {
  const memory = (n) => n.mem_limit > 0 && h('span.meter', {},
    h('progress', { value: n.mem_used, max: n.mem_limit, 'aria-label': `Memory of ${n.name}` }), bytes(n.mem_used), muted(`of ${bytes(n.mem_limit)}`));
  const state = (n) => (n.running ? status(n.alarm || 'Running', n.alarm ? 'bad' : 'good') : status('Down', 'bad'));
  const columns = [
    { label: 'Node', style: 'name', cell: (n) => [h('strong', {}, n.name), n.zone && muted(` ${n.zone}`)] },
    { label: 'State', cell: state },
    { label: 'Type', cell: (n) => [badge(n.type), cluster.clustered && n.name === cluster.leader && badge('leader', 'info')] },
    { label: 'Memory', cell: memory },
    { label: 'Free disk', style: 'number', cell: (n) => bytes(n.disk_free) },
    { label: 'Queues', style: 'number', cell: (n) => count(n.queues) },
    { label: 'Uptime', style: 'number', cell: (n) => duration(n.uptime / 1000) },
  ];
  const rows = cluster.members.map((member) => ({ ...nodes.find((n) => n.name === member.name), ...member }));
  return card('Nodes', table(columns, rows, { key: (n) => n.name, empty: 'No nodes.' }),
    cluster.clustered && badge(`survives ${plural(cluster.survives, 'failure')}`, cluster.survives > 0 ? 'good' : 'warn'));
}

/** @type {import('../core/router.js').Page} */
export const overview = {
  title: 'Overview',
  icon: 'M3 12h4l3-8 4 16 3-8h4',
  async load() {
    const monitors = may('monitoring');
    const [summary, cluster, nodes, alarm, damage, down] = await Promise.all([
      get('overview'), monitors && get('cluster'), monitors && get('nodes'), failure('alarms'), failure('storage'), failure('queues')]);
    return { summary, cluster, nodes, failures: { alarm, damage, down }, traffic: recordTraffic('cluster', summary.queue_totals ?? {}, summary) };
  },
  render({ summary, cluster, nodes, failures, traffic }) {
    const totals = summary.object_totals ?? {};
    return [
      heading('Overview', [summary.cluster_name !== summary.node && summary.cluster_name, `Warren ${summary.product_version}`, `seen from ${summary.node}`].filter(Boolean).join(' · ')),
      alarms(cluster, failures),
      tiles({
        Messages: count(summary.queue_totals?.messages), Queues: count(totals.queues), Exchanges: count(totals.exchanges),
        Connections: count(totals.connections), Channels: count(totals.channels), Consumers: count(totals.consumers),
      }),
      trafficCharts(traffic),
      cluster && nodesCard(cluster, nodes),
    ];
  },
};

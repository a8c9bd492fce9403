// A queue's copies, and bringing them up to date.
import { path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, duration, plural } from '../core/format.js';
import { refresh } from '../core/router.js';
import { may } from '../core/session.js';
import { badge, button, card, muted, rowButton, status } from '../widgets/basics.js';
import { table } from '../widgets/table.js';
import { toast } from '../widgets/toast.js';

/** @typedef {{node: string, zone?: string, running: boolean, synchronised: boolean, syncing: boolean, lag: number, missing: number, seconds_left: number}} Replica */
/** @typedef {{vhost: string, name: string, leader: string, members: Replica[], survives: number, note?: string}} Replicas */

/** @param {Replica} replica @returns {HTMLElement} */
function state({ running, syncing, synchronised }) {
  if (!running) return status('Down', 'bad');
  if (syncing) return status('Syncing', 'info');
  return synchronised ? status('Synchronised', 'good') : status('Unsynchronised', 'warn');
}

/** Shows the share of the queue that a copy holds. @param {Replica} replica @param {number} [depth] @returns {import('../core/dom.js').Content} */
function progress({ node, running, synchronised, missing, syncing, seconds_left: left }, depth) {
  const share = missing ? 1 - missing / Math.max(depth, missing) : 1;
  const known = running && (missing > 0 ? Number.isFinite(depth) : synchronised);
  return known && h('span.meter', {},
    h('progress', { value: share, 'aria-label': `Messages on ${node}` }),
    `${Math.floor(share * 100)}%`, syncing && left > 0 && muted(`${duration(Math.ceil(left))} left`));
}

/** @param {string} route @param {object} body @param {string} notice @returns {Promise<void>} */
async function act(route, body, notice) {
  await send('POST', route, body);
  toast(notice);
  await refresh();
}

/** @param {Replicas} replicas @returns {import('../core/dom.js').Content} */
function syncButton({ vhost, name, members }) {
  const route = path`queues/${vhost}/${name}/actions`;
  const key = { 'data-key': 'sync' };
  if (members.some((m) => m.syncing)) return button('Cancel sync', () => act(route, { action: 'cancel_sync' }, 'Sync cancelled.'), '', key);
  return members.some((m) => m.running && !m.synchronised) && button('Sync', () => act(route, { action: 'sync' }, 'Sync started.'), 'primary', key);
}

/** @param {Replicas} replicas @param {number} [depth] The queue's messages, if known. @returns {HTMLElement} */
export function replicasCard(replicas, depth) {
  const { vhost, name, leader, members, survives, note } = replicas;
  const mayLead = (m) => may('administrator') && m.node !== leader && m.running && m.synchronised;
  const lead = (m) => act(path`replicas/${vhost}/${name}/leader`, { node: m.node }, `${m.node} now leads.`);
  const columns = [
    { label: 'Node', style: 'name', cell: (m) => [m.node, m.zone && muted(` ${m.zone}`)] },
    { label: 'Role', cell: (m) => (m.node === leader ? badge('leader', 'info') : badge('follower')) },
    { label: 'State', cell: state },
    { label: 'Holds', cell: (m) => progress(m, depth) },
    { label: 'Missing', style: 'number', cell: (m) => count(m.missing) },
    { label: 'Lag', style: 'number', cell: (m) => count(m.lag) },
    { label: '', style: 'tools', cell: (m) => mayLead(m) && rowButton('Make leader', m.node, () => lead(m)) },
  ];
  return card('Replicas',
    [table(columns, members, { key: (m) => m.node, empty: 'No copy is reachable.' }), note && h('p.note', {}, note)],
    survives > 0 ? badge(`survives ${plural(survives, 'failure')}`, 'good') : badge('survives no failure', 'warn'),
    may('administrator') && syncButton(replicas));
}

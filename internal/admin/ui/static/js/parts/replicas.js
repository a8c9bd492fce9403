// A queue's copies, and bringing them up to date.
import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, duration, plural } from '../core/format.js';
import { refresh } from '../core/router.js';
import { may } from '../core/session.js';
import { badge, button, card, muted, nodeLink, rowButton, status } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { hint, select } from '../widgets/fields.js';
import { table } from '../widgets/table.js';
import { toast } from '../widgets/toast.js';

/** @typedef {{node: string, zone?: string, running: boolean, synchronised: boolean, syncing: boolean, lag: number, missing: number, seconds_left: number}} Replica */
/** @typedef {{vhost: string, name: string, leader: string, members: Replica[], survives: number, note?: string}} Replicas */

/** @param {Replica} replica @param {string} leader @returns {HTMLElement} */
function state({ running, syncing, synchronised }, leader) {
  if (!running) return status('Down', 'bad');
  if (!leader && !synchronised) return status('Waiting for a synchronised copy', 'warn');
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
function syncButton({ vhost, name, members, leader }) {
  if (!leader) return false;
  const route = path`queues/${vhost}/${name}/actions`;
  const key = { 'data-key': 'sync' };
  if (members.some((m) => m.syncing)) return button('Cancel sync', () => act(route, { action: 'cancel_sync' }, 'Sync cancelled.'), '', key);
  return members.some((m) => m.running && !m.synchronised) && button('Sync', () => act(route, { action: 'sync' }, 'Sync started.'), 'primary', key);
}

/** @param {Replicas} replicas @returns {Promise<void>} */
async function addMember({ vhost, name, members }) {
  const { members: nodes } = await get('cluster');
  const spare = nodes.filter((n) => n.running && n.type === 'disc' && !members.some((m) => m.node === n.name)).map((n) => n.name);
  if (spare.length === 0) throw new Error('Every running disc node has a copy already.');
  formDialog({
    title: 'Add a member', action: 'Add',
    content: [select('Node', 'node', spare), hint(`It fetches the messages of ${name} while the queue goes on serving.`)],
    submit: async ({ node }) => {
      await send('POST', path`queues/quorum/${vhost}/${name}/replicas/add`, { node });
      return `Added ${node}.`;
    },
  });
}

/** @param {Replicas} replicas @param {Replica} member @param {number} [depth] @returns {void} */
function removeMember({ vhost, name, members }, { node }, depth) {
  const others = members.filter((m) => m.node !== node);
  confirmRemoval({
    action: 'Remove', subject: `the copy on ${node}`, route: path`queues/quorum/${vhost}/${name}/replicas/delete`, body: { node },
    hits: { Queue: name, 'Virtual host': vhost, Messages: count(depth), 'Copies that are left': `${others.length}, of which ${others.filter((m) => m.running && m.synchronised).length} could serve` },
    warning: "That node's files of the queue are deleted.",
  });
}

/** @param {Replicas} replicas @returns {HTMLElement} */
function resilience({ leader, survives }) {
  if (!leader) return badge('not serving', 'bad');
  return survives > 0 ? badge(`survives ${plural(survives, 'failure')}`, 'good') : badge('survives no failure', 'warn');
}

/** @param {Replicas} replicas @param {{type: string, messages?: number}} queue @returns {HTMLElement} */
export function replicasCard(replicas, { type, messages: depth }) {
  const { vhost, name, leader, members, note } = replicas;
  const mayChange = may('administrator') && Boolean(leader);
  const choosesMembers = mayChange && type !== 'classic';
  const lead = (m) => act(path`replicas/${vhost}/${name}/leader`, { node: m.node }, `${m.node} now leads.`);
  const ifKnown = (m, figure) => (m.running && leader ? count(figure) : '–');
  const columns = [
    { label: 'Node', style: 'name', cell: (m) => [nodeLink(m.node), m.zone && muted(` ${m.zone}`)] },
    { label: 'Role', cell: (m) => (m.node === leader ? badge('leader', 'info') : m.running && badge('follower')) },
    { label: 'State', cell: (m) => state(m, leader) },
    { label: 'Holds', cell: (m) => progress(m, depth) || muted('unknown') },
    { label: 'Missing', style: 'number', cell: (m) => ifKnown(m, m.missing) },
    { label: 'Lag', style: 'number', cell: (m) => ifKnown(m, m.lag) },
    mayChange && members.length > 1 && {
      label: '', style: 'tools',
      cell: (m) => [
        m.node !== leader && m.running && m.synchronised && rowButton('Make leader', m.node, () => lead(m)),
        choosesMembers && rowButton('Remove', m.node, () => removeMember(replicas, m, depth)),
      ],
    },
  ];
  return card('Replicas',
    [table(columns, members, { key: (m) => m.node, empty: 'No copy is reachable.' }), note && h('p.note', {}, note)],
    resilience(replicas), may('administrator') && syncButton(replicas), choosesMembers && button('Add member', () => addMember(replicas)));
}

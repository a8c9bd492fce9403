// Policies and operator policies.
import { get } from '../core/api.js';
import { may } from '../core/session.js';
import { operatorPolicyKeys, policyKeys } from '../parts/known-keys.js';
import { deletePolicy, editPolicy } from '../parts/policy-form.js';
import { badge, button, card, code, heading, muted, pairs, rowButton } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

/** @typedef {import('../parts/policy-form.js').Kind} Kind */
/** @typedef {{vhost: string, name: string, pattern: string, 'apply-to': string, priority: number, definition: object}} Policy */

const queueTargets = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

/** @type {Kind[]} */
const kinds = [
  { route: 'policies', title: 'User policies', noun: 'policy', tag: 'policymaker', targets: [...queueTargets, 'exchanges', 'all'], keys: policyKeys },
  { route: 'operator-policies', title: 'Operator policies', noun: 'operator policy', tag: 'administrator', targets: queueTargets, keys: operatorPolicyKeys },
];

/** @param {Kind} kind @param {Policy[]} rows @returns {HTMLElement} */
function policyCard(kind, rows) {
  const columns = [
    { label: 'Name', style: 'name', cell: (p) => p.name },
    { label: 'Vhost', cell: (p) => muted(p.vhost) },
    { label: 'Pattern', style: 'name', cell: (p) => code(p.pattern) },
    { label: 'Applies to', cell: (p) => badge(p['apply-to']) },
    { label: 'Definition', style: 'name', cell: (p) => pairs(p.definition) },
    { label: 'Priority', style: 'number', cell: (p) => p.priority },
    may(kind.tag) && { label: '', style: 'tools', cell: (p) => [rowButton('Edit', p.name, () => editPolicy(kind, p)), rowButton('Delete', p.name, () => deletePolicy(kind, p))] },
  ];
  return card(kind.title, table(columns, rows, { key: (p) => [p.vhost, p.name], empty: `No ${kind.title.toLowerCase()}.` }),
    may(kind.tag) && button(`Add ${kind.noun}`, () => editPolicy(kind)));
}

/** @type {import('../core/router.js').Page} */
export const policies = {
  title: 'Policies',
  icon: 'M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM9 12l2 2 4-4',
  load: () => Promise.all(kinds.map((kind) => get(kind.route))),
  render: (lists) => [
    heading('Policies', 'Of the policies that match a name, the one with the highest priority applies.'),
    kinds.map((kind, index) => policyCard(kind, lists[index])),
  ],
};

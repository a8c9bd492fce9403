// Policies and operator policies.
import { get, path, send, vhostNames } from '../core/api.js';
import { json } from '../core/format.js';
import { may } from '../core/session.js';
import { badge, button, card, code, heading, muted, pairs, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, parseObject, row, select, textArea } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @typedef {{route: string, title: string, noun: string, tag: string, targets: string[], example: string}} Kind */
/** @typedef {{vhost: string, name: string, pattern: string, 'apply-to': string, priority: number, definition: object}} Policy */

const queueTargets = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

/** @type {Kind[]} */
const kinds = [
  { route: 'policies', title: 'User policies', noun: 'policy', tag: 'policymaker', targets: [...queueTargets, 'exchanges', 'all'], example: '{"ha-mode": "all", "ha-sync-mode": "automatic"}' },
  { route: 'operator-policies', title: 'Operator policies', noun: 'operator policy', tag: 'administrator', targets: queueTargets, example: '{"max-length": 1000000}' },
];

/** @param {Kind} kind @param {Policy} [policy] The one to change. @returns {Promise<void>} */
async function edit(kind, policy) {
  const targets = policy ? [...new Set([...kind.targets, policy['apply-to']])] : kind.targets;
  formDialog({
    title: `${policy ? 'Edit' : 'Add'} ${kind.noun}`, action: 'Save',
    content: [
      row(field('Name', 'name', { value: policy?.name, readonly: Boolean(policy), required: true }),
        select('Virtual host', 'vhost', policy ? [policy.vhost] : await vhostNames())),
      field('Pattern (a regular expression)', 'pattern', { value: policy?.pattern, placeholder: '^orders\\.' }),
      row(select('Applies to', 'target', targets, policy?.['apply-to']), field('Priority', 'priority', { type: 'number', value: policy?.priority ?? 0 })),
      textArea('Definition (JSON)', 'definition', policy && json(policy.definition), { rows: 6, required: true, placeholder: kind.example }),
    ],
    submit: async ({ vhost, name, pattern, target, priority, definition }) => {
      await send('PUT', path`${kind.route}/${vhost}/${name}`,
        { pattern, 'apply-to': target, priority: Number(priority), definition: parseObject('Definition', definition) });
      return `Saved ${name}.`;
    },
  });
}

/** @param {Kind} kind @param {Policy[]} rows @returns {HTMLElement} */
function policyCard(kind, rows) {
  const remove = (p) => confirmRemoval({
    subject: `${kind.noun} ${p.name}`, warning: 'What it matches loses its settings, mirrors included.', route: path`${kind.route}/${p.vhost}/${p.name}`,
  });
  const columns = [
    { label: 'Name', style: 'name', cell: (p) => p.name },
    { label: 'Vhost', cell: (p) => muted(p.vhost) },
    { label: 'Pattern', style: 'name', cell: (p) => code(p.pattern) },
    { label: 'Applies to', cell: (p) => badge(p['apply-to']) },
    { label: 'Definition', style: 'name', cell: (p) => pairs(p.definition) },
    { label: 'Priority', style: 'number', cell: (p) => p.priority },
    may(kind.tag) && { label: '', style: 'tools', cell: (p) => [rowButton('Edit', p.name, () => edit(kind, p)), rowButton('Delete', p.name, () => remove(p))] },
  ];
  return card(kind.title, table(columns, rows, { key: (p) => [p.vhost, p.name], empty: 'None.' }),
    may(kind.tag) && button(`Add ${kind.noun}`, () => edit(kind)));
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

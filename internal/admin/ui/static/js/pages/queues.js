// The list of queues.
import { only, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, plural, rate, rateOf } from '../core/format.js';
import { queueArguments } from '../parts/known-keys.js';
import { badge, button, heading, link, muted, nodeLink, pairs, status } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, options, row, select } from '../widgets/fields.js';
import { listing, loadVHostListing } from '../widgets/listing.js';
import { settingsEditor } from '../widgets/settings.js';

/** @type {[string, string][]} */
const troubles = [['', 'Any state'], ['down', 'Down'], ['at_risk', 'At risk'], ['growing', 'Growing'], ['unconsumed', 'Messages, and no consumer']];

/** @param {object} q @returns {HTMLElement} */
function copies(q) {
  const all = q.members?.length ?? 1 + (q.slave_nodes?.length ?? 0);
  const good = q.online?.length ?? 1 + (q.synchronised_slave_nodes?.length ?? 0);
  if (q.state === 'down') return status('down', 'bad');
  if (q.trouble === 'at_risk') return status(all > 1 ? `${good} of ${all}, at risk` : 'at risk', 'warn');
  return all > 1 ? status(`${good} of ${all}`, good < all ? 'warn' : 'good') : muted('single');
}

/** @param {string} label @param {string} key @param {boolean} [extra] @returns {import('../widgets/table.js').Column} */
const countColumn = (label, key, extra) => ({ label, sort: key, style: 'number', extra, cell: (q) => count(q[key]) });

/** @param {string} label @param {string} name @param {boolean} [extra] @returns {import('../widgets/table.js').Column} */
const rateColumn = (label, name, extra) => ({ label, sort: `message_stats.${name}_details.rate`, style: 'number', extra, cell: (q) => rate(rateOf(q, name)) });

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', sort: 'name', style: 'name', cell: (q) => link('queue', q.vhost, q.name) },
  { label: 'Vhost', sort: 'vhost', cell: (q) => muted(q.vhost) },
  { label: 'Type', sort: 'type', cell: (q) => [badge(q.type, q.type === 'classic' ? '' : 'info'), !q.durable && badge('transient'), q.exclusive && badge('exclusive'), q.auto_delete && badge('auto-delete')] },
  { label: 'Policy', sort: 'policy', extra: true, cell: (q) => q.policy },
  { label: 'Arguments', style: 'name', extra: true, cell: ({ arguments: { 'x-queue-type': _, ...others } }) => pairs(others) },
  { label: 'Node', sort: 'node', cell: (q) => nodeLink(q.node) },
  { label: 'Copies', cell: copies },
  countColumn('Ready', 'messages_ready'),
  countColumn('Unacked', 'messages_unacknowledged'),
  countColumn('Retrying', 'messages_retrying', true),
  countColumn('Delayed', 'messages_delayed', true),
  countColumn('Total', 'messages'),
  countColumn('History', 'messages_history', true),
  { label: 'Size', sort: 'message_bytes', style: 'number', extra: true, cell: (q) => bytes(q.message_bytes) },
  countColumn('Consumers', 'consumers'),
  rateColumn('In', 'publish'),
  rateColumn('Out', 'deliver_get'),
  rateColumn('Acks', 'ack', true),
  rateColumn('Redeliveries', 'redeliver', true),
];

/** @param {string[]} vhosts @param {string} [vhost] @returns {void} */
function declare(vhosts, vhost) {
  const settings = settingsEditor('Arguments', queueArguments);
  formDialog({
    title: 'Declare a queue', action: 'Declare',
    content: [
      field('Name', 'name', { required: true }),
      row(select('Virtual host', 'vhost', vhosts, vhost), select('Type', 'type', [['', "The vhost's default"], 'classic', 'quorum', 'stream'])),
      row(checkbox('Durable', 'durable', true), checkbox('Auto-delete', 'auto_delete')),
      settings.element,
    ],
    submit: async (values) => {
      await send('PUT', path`queues/${values.vhost}/${values.name}`, {
        durable: Boolean(values.durable), auto_delete: Boolean(values.auto_delete), arguments: { 'x-queue-type': values.type || undefined, ...settings.read() },
      }, only());
      return `Declared ${values.name} in ${values.vhost}.`;
    },
  });
}

/** @param {import('../core/router.js').View} view @returns {import('../core/dom.js').Content} */
const filters = ({ query, update }) => [
  h('select', { 'aria-label': 'State', onchange: ({ target }) => update({ trouble: target.value, page: '' }) }, options(troubles, query.trouble)),
  query.node && button(`On ${query.node} ✕`, () => update({ node: '', page: '' })),
];

/** @param {{filtered_count: number, sum: number, unsummed_count?: number}} data @returns {string} */
const summary = ({ filtered_count: shown, sum, unsummed_count: down }) =>
  `${plural(shown, 'queue')}, with ${down ? 'at least ' : ''}${plural(sum, 'message')}${down ? `. The depth of ${count(down)} is unknown.` : ''}`;

/** @type {import('../core/router.js').Page} */
export const queues = {
  title: 'Queues',
  icon: 'M3 7h18v10H3zM8 7v10M12 7v10M16 7v10',
  load: (view) => loadVHostListing('queues', view, { trouble: view.query.trouble, node: view.query.node, sum: 'messages' }),
  render: (data, view) => [
    heading('Queues', summary(data), button('Declare queue', () => declare(data.vhosts, view.query.vhost), 'primary')),
    listing('queues', columns, data, view, filters(view)),
  ],
};

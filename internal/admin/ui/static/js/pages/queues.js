// The list of queues.
import { path, send } from '../core/api.js';
import { count, plural, rate, rateOf } from '../core/format.js';
import { badge, button, heading, link, muted, status } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, parseObject, row, select, textArea } from '../widgets/fields.js';
import { listing, loadVHostListing } from '../widgets/listing.js';

const fields = ['name', 'vhost', 'type', 'node', 'state', 'durable', 'exclusive', 'auto_delete', 'policy', 'consumers',
  'messages_ready', 'messages_unacknowledged', 'messages', 'message_stats', 'members', 'online', 'slave_nodes', 'synchronised_slave_nodes'];

/** @param {object} q @returns {HTMLElement} */
function copies(q) {
  const all = q.members?.length ?? 1 + (q.slave_nodes?.length ?? 0);
  const good = q.online?.length ?? 1 + (q.synchronised_slave_nodes?.length ?? 0);
  if (q.state && !['running', 'idle', 'flow'].includes(q.state)) return status(q.state, 'bad');
  return all > 1 ? status(`${good} of ${all}`, good < all ? 'warn' : 'good') : muted('single');
}

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', sort: 'name', style: 'name', cell: (q) => link('queue', q.vhost, q.name) },
  { label: 'Vhost', sort: 'vhost', cell: (q) => muted(q.vhost) },
  { label: 'Type', sort: 'type', cell: (q) => [badge(q.type, q.type === 'classic' ? '' : 'info'), !q.durable && badge('transient'), q.exclusive && badge('exclusive'), q.auto_delete && badge('auto-delete')] },
  { label: 'Policy', cell: (q) => q.policy },
  { label: 'Node', sort: 'node', cell: (q) => q.node },
  { label: 'Copies', cell: copies },
  { label: 'Ready', sort: 'messages_ready', style: 'number', cell: (q) => count(q.messages_ready) },
  { label: 'Unacked', sort: 'messages_unacknowledged', style: 'number', cell: (q) => count(q.messages_unacknowledged) },
  { label: 'Total', sort: 'messages', style: 'number', cell: (q) => count(q.messages) },
  { label: 'Consumers', sort: 'consumers', style: 'number', cell: (q) => count(q.consumers) },
  { label: 'In', sort: 'message_stats.publish_details.rate', style: 'number', cell: (q) => rate(rateOf(q, 'publish')) },
  { label: 'Out', sort: 'message_stats.deliver_get_details.rate', style: 'number', cell: (q) => rate(rateOf(q, 'deliver_get')) },
];

/** @param {string[]} vhosts @param {string} [vhost] @returns {void} */
function declare(vhosts, vhost) {
  formDialog({
    title: 'Declare a queue', action: 'Declare',
    content: [
      field('Name', 'name', { required: true }),
      row(select('Virtual host', 'vhost', vhosts, vhost), select('Type', 'type', [['', "The vhost's default"], 'classic', 'quorum', 'stream'])),
      row(checkbox('Durable', 'durable', true), checkbox('Auto-delete', 'auto_delete')),
      textArea('Arguments (JSON)', 'arguments', '', { rows: 3, placeholder: '{"x-message-ttl": 60000, "x-dead-letter-exchange": "dead"}' }),
    ],
    submit: async (values) => {
      await send('PUT', path`queues/${values.vhost}/${values.name}`, {
        durable: Boolean(values.durable), auto_delete: Boolean(values.auto_delete),
        arguments: { 'x-queue-type': values.type || undefined, ...parseObject('Arguments', values.arguments) },
      });
      return `Declared ${values.name}.`;
    },
  });
}

/** @type {import('../core/router.js').Page} */
export const queues = {
  title: 'Queues',
  icon: 'M3 7h18v10H3zM8 7v10M12 7v10M16 7v10',
  load: (view) => loadVHostListing('queues', view, fields),
  render: (data, view) => [
    heading('Queues', plural(data.total_count, 'queue'), button('Declare queue', () => declare(data.vhosts, view.query.vhost), 'primary')),
    listing('queues', columns, data, view),
  ],
};

// The list of exchanges.
import { only, path, send } from '../core/api.js';
import { plural, rate, rateOf } from '../core/format.js';
import { exchangeArguments } from '../parts/known-keys.js';
import { badge, button, heading, link, muted, pairs } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, row, select } from '../widgets/fields.js';
import { listing, loadVHostListing } from '../widgets/listing.js';
import { settingsEditor } from '../widgets/settings.js';

const types = ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash', 'x-delayed-message', 'x-local-random', 'x-message-deduplication'];

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', sort: 'name', style: 'name', cell: (x) => link('exchange', x.vhost, x.name) },
  { label: 'Vhost', sort: 'vhost', cell: (x) => muted(x.vhost) },
  { label: 'Type', sort: 'type', cell: (x) => [badge(x.type, 'info'), !x.durable && badge('transient'), x.internal && badge('internal'), x.auto_delete && badge('auto-delete')] },
  { label: 'Arguments', style: 'name', cell: (x) => pairs(x.arguments) },
  { label: 'Policy', cell: (x) => x.policy },
  { label: 'In', sort: 'message_stats.publish_in_details.rate', style: 'number', cell: (x) => rate(rateOf(x, 'publish_in')) },
  { label: 'Out', sort: 'message_stats.publish_out_details.rate', style: 'number', cell: (x) => rate(rateOf(x, 'publish_out')) },
];

/** @param {string[]} vhosts @param {string} [vhost] @returns {void} */
function declare(vhosts, vhost) {
  const settings = settingsEditor('Arguments', exchangeArguments);
  formDialog({
    title: 'Declare an exchange', action: 'Declare',
    content: [
      field('Name', 'name', { required: true }),
      row(select('Virtual host', 'vhost', vhosts, vhost), select('Type', 'type', types)),
      row(checkbox('Durable', 'durable', true), checkbox('Auto-delete', 'auto_delete'), checkbox('Internal', 'internal')),
      settings.element,
    ],
    submit: async (values) => {
      await send('PUT', path`exchanges/${values.vhost}/${values.name}`, {
        type: values.type, durable: Boolean(values.durable), auto_delete: Boolean(values.auto_delete), internal: Boolean(values.internal),
        arguments: settings.read(),
      }, only());
      return `Declared ${values.name} in ${values.vhost}.`;
    },
  });
}

/** @type {import('../core/router.js').Page} */
export const exchanges = {
  title: 'Exchanges',
  icon: 'M3 12h18M8 12c5 0 4-7 9-7h4M8 12c5 0 4 7 9 7h4',
  load: (view) => loadVHostListing('exchanges', view),
  render: (data, view) => [
    heading('Exchanges', plural(data.total_count, 'exchange'), button('Declare exchange', () => declare(data.vhosts, view.query.vhost), 'primary')),
    listing('exchanges', columns, data, view),
  ],
};

// The channels of client connections.
import { count, plural, rate, rateOf } from '../core/format.js';
import { badge, clientLink, heading, muted, nodeLink } from '../widgets/basics.js';
import { listing, loadListing } from '../widgets/listing.js';

/** @type {import('../widgets/table.js').Column[]} */
export const channelColumns = [
  { label: 'Name', sort: 'name', style: 'address', cell: (c) => clientLink('channel', c.name) },
  { label: 'User', sort: 'user', cell: (c) => c.user },
  { label: 'Vhost', sort: 'vhost', cell: (c) => muted(c.vhost) },
  { label: 'Node', sort: 'node', extra: true, cell: (c) => nodeLink(c.node) },
  { label: 'Mode', cell: (c) => [c.confirm && badge('confirms', 'info'), c.transactional && badge('transactions', 'info')] },
  { label: 'Consumers', sort: 'consumer_count', style: 'number', cell: (c) => count(c.consumer_count) },
  { label: 'Prefetch', sort: 'prefetch_count', style: 'number', cell: (c) => count(c.prefetch_count) },
  { label: 'Unacked', sort: 'messages_unacknowledged', style: 'number', cell: (c) => count(c.messages_unacknowledged) },
  { label: 'Unconfirmed', sort: 'messages_unconfirmed', style: 'number', extra: true, cell: (c) => count(c.messages_unconfirmed) },
  { label: 'Published', sort: 'message_stats.publish_details.rate', style: 'number', cell: (c) => rate(rateOf(c, 'publish')) },
  { label: 'Delivered', sort: 'message_stats.deliver_get_details.rate', style: 'number', cell: (c) => rate(rateOf(c, 'deliver_get')) },
];

/** @type {import('../core/router.js').Page} */
export const channels = {
  title: 'Channels',
  icon: 'M4 8h15l-4-4M20 16H5l4 4',
  load: (view) => loadListing('channels', view, { name_in: 'name,user,vhost,node' }),
  render: (data, view) => [heading('Channels', plural(data.total_count, 'channel')), listing('channels', channelColumns, data, view)],
};

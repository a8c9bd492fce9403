// Client connections.
import { bytes, count, plural, time } from '../core/format.js';
import { badge, clientLink, heading, muted, nodeLink, rowButton, status, twoLines } from '../widgets/basics.js';
import { listing, loadListing } from '../widgets/listing.js';
import { closeConnection, mayClose } from './connection.js';

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', sort: 'name', style: 'address', cell: (c) => twoLines([clientLink('connection', c.name, c.user_provided_name), ' ', c.ssl && badge('TLS', 'good')], c.user_provided_name && c.name) },
  { label: 'User', sort: 'user', cell: (c) => c.user },
  { label: 'Vhost', sort: 'vhost', cell: (c) => muted(c.vhost) },
  { label: 'Node', sort: 'node', cell: (c) => nodeLink(c.node) },
  { label: 'State', sort: 'state', cell: (c) => status(c.state, c.state === 'running' ? 'good' : 'warn') },
  { label: 'Protocol', sort: 'protocol', cell: (c) => c.protocol },
  { label: 'Library', extra: true, cell: (c) => [c.client_properties.product, ' ', c.client_properties.version] },
  { label: 'Heartbeat', sort: 'timeout', style: 'number', extra: true, cell: (c) => (c.timeout ? `${c.timeout} s` : 'none') },
  { label: 'Channels', sort: 'channels', style: 'number', cell: (c) => count(c.channels) },
  { label: 'From client', sort: 'recv_oct_details.rate', style: 'number', cell: (c) => `${bytes(c.recv_oct_details.rate)}/s` },
  { label: 'To client', sort: 'send_oct_details.rate', style: 'number', cell: (c) => `${bytes(c.send_oct_details.rate)}/s` },
  { label: 'Since', sort: 'connected_at', extra: true, cell: (c) => muted(time(c.connected_at)) },
  { label: '', style: 'tools', cell: (c) => mayClose(c) && rowButton('Close', c.name, () => closeConnection(c)) },
];

/** @type {import('../core/router.js').Page} */
export const connections = {
  title: 'Connections',
  icon: 'M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4',
  load: (view) => loadListing('connections', view, { name_in: 'name,user_provided_name,user,vhost,node' }),
  render: (data, view) => [heading('Connections', plural(data.total_count, 'connection')), listing('connections', columns, data, view)],
};

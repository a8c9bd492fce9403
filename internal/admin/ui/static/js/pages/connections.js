// Client connections.
import { path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, plural, time } from '../core/format.js';
import { href } from '../core/router.js';
import { badge, heading, muted, rowButton, status } from '../widgets/basics.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { listing, loadListing } from '../widgets/listing.js';

/** @param {{name: string}} connection @returns {void} */
const close = ({ name }) => confirmRemoval({
  action: 'Close', subject: name, warning: 'Its unacknowledged messages go back to their queues.', route: path`connections/${name}`,
});

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', sort: 'name', style: 'name', cell: (c) => [h('div', {}, h('strong', {}, c.user_provided_name)), c.name, ' ', c.ssl && badge('TLS', 'good')] },
  { label: 'User', sort: 'user', cell: (c) => c.user },
  { label: 'Vhost', sort: 'vhost', cell: (c) => muted(c.vhost) },
  { label: 'Node', sort: 'node', cell: (c) => c.node },
  { label: 'State', sort: 'state', cell: (c) => status(c.state, c.state === 'running' ? 'good' : 'warn') },
  { label: 'Channels', sort: 'channels', style: 'number', cell: (c) => h('a', { href: href('channels', { filter: c.name }) }, count(c.channels)) },
  { label: 'From client', sort: 'recv_oct_details.rate', style: 'number', cell: (c) => `${bytes(c.recv_oct_details?.rate ?? 0)}/s` },
  { label: 'To client', sort: 'send_oct_details.rate', style: 'number', cell: (c) => `${bytes(c.send_oct_details?.rate ?? 0)}/s` },
  { label: 'Since', sort: 'connected_at', cell: (c) => muted(time(c.connected_at)) },
  { label: '', style: 'tools', cell: (c) => rowButton('Close', c.name, () => close(c)) },
];

/** @type {import('../core/router.js').Page} */
export const connections = {
  title: 'Connections',
  icon: 'M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4',
  load: (view) => loadListing('connections', view),
  render: (data, view) => [heading('Connections', plural(data.total_count, 'connection')), listing('connections', columns, data, view)],
};

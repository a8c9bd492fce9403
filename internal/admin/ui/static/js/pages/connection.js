// One connection.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, time } from '../core/format.js';
import { goBackTo } from '../core/router.js';
import { may, session } from '../core/session.js';
import { attachmentCards, loadAttachments } from '../parts/attachments.js';
import { badge, banner, button, card, facts, heading, nodeLink, pairs } from '../widgets/basics.js';
import { chart, record } from '../widgets/chart.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { field } from '../widgets/fields.js';
import { table } from '../widgets/table.js';
import { channelColumns } from './channels.js';

/** @param {{user: string}} connection @returns {boolean} */
export const mayClose = ({ user }) => may('administrator') || user === session.user.name;

/** @param {object} c @param {() => void} [then] @returns {Promise<void>} */
export async function closeConnection(c, then) {
  const route = path`connections/${c.name}`;
  const channels = await get(`${route}/channels`);
  const { consumers } = await loadAttachments(c);
  const sum = (key) => count(channels.reduce((total, channel) => total + channel[key], 0));
  confirmRemoval({
    action: 'Close', subject: c.user_provided_name ?? c.name, route, then,
    hits: { Connection: c.name, User: c.user, 'Virtual host': c.vhost, Consumers: consumers ? count(consumers.length) : sum('consumer_count'), 'Unacked messages': sum('messages_unacknowledged') },
    warning: 'Those messages go back to their queues, and its exclusive queues are deleted.',
    fields: field('Reason, which the client is told', 'reason', { maxlength: 200, placeholder: 'Closed via management plugin' }),
  });
}

/** @param {object} c @returns {HTMLElement} */
const details = ({ client_properties: { capabilities, ...client }, ...c }) => card('Details', facts({
  Address: c.name,
  User: `${c.user}, by ${c.auth_mechanism}`,
  Node: nodeLink(c.node),
  Since: time(c.connected_at),
  Heartbeat: c.timeout ? `${c.timeout} s` : 'none',
  'Largest frame': bytes(c.frame_max),
  TLS: c.ssl && `${c.ssl_protocol}, ${c.ssl_cipher}`,
  Certificate: c.peer_cert_subject && `${c.peer_cert_subject}, valid ${c.peer_cert_validity}`,
  'Waiting to be sent': bytes(c.send_pend),
  Client: pairs(client),
  Capabilities: capabilities && Object.keys(capabilities).join(', '),
}));

/** @type {import('../core/router.js').Page} */
export const connection = {
  title: 'Connection',
  section: () => 'connections',
  async load({ query: { name } }) {
    const route = path`connections/${name}`;
    const [c, channels] = await Promise.all([get(route), get(`${route}/channels`)]);
    return { c, channels, attachments: await loadAttachments(c), rates: record(route, { 'From client': c.recv_oct_details.rate, 'To client': c.send_oct_details.rate }) };
  },
  render: ({ c, channels, attachments, rates }) => [
    heading(c.user_provided_name ?? c.name, [`Connection to virtual host ${c.vhost} `, badge(c.protocol, 'info')],
      mayClose(c) && button('Close', () => closeConnection(c, () => goBackTo('connections')), 'danger')),
    c.state === 'blocked' && banner('An alarm is blocking its publishes.', 'bad'),
    h('div.columns', {}, chart('Data rates', rates, (n) => `${bytes(n)}/s`), details(c)),
    ...attachmentCards(attachments),
    c.protocol !== 'stream' && card(attachments.links ? 'Sessions' : 'Channels', table(channelColumns.filter(({ label, extra }) => !extra && !['User', 'Vhost'].includes(label)), channels.slice(0, 200), { key: (ch) => ch.name, empty: 'No channels.' })),
  ],
};

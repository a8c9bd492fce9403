// What a connection of AMQP 1.0 or of the stream protocol has in place of channels.
import { get, path } from '../core/api.js';
import { count } from '../core/format.js';
import { card, code, link, muted, status } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

const mostShown = 200;

/** @param {string} label @param {string} key @returns {import('../widgets/table.js').Column} */
const figure = (label, key) => ({ label, style: 'number', cell: (row) => count(row[key]) });

const stream = { label: 'Stream', style: 'name', cell: (row) => link('queue', row.queue.vhost, row.queue.name) };

const linkColumns = [
  { label: 'Name', style: 'name', cell: (l) => code(l.link_name) },
  { label: 'Session', style: 'number', cell: (l) => String(l.session) },
  { label: 'Client', cell: (l) => ('target_address' in l ? 'Sends to' : 'Receives from') },
  { label: 'Address', style: 'name', cell: (l) => l.target_address || l.source_address || muted('each message\'s own') },
  figure('Messages', 'delivery_count'), figure('Unsettled', 'unconfirmed_messages'), figure('Credit', 'credit'),
];

const publisherColumns = [
  stream, { label: 'Name', style: 'name', cell: (p) => p.reference || muted('none') },
  figure('Published', 'published'), figure('Confirmed', 'confirmed'), figure('Refused', 'errored'),
];

const consumerColumns = [
  stream, { label: 'Name', style: 'name', cell: (c) => c.properties.name || muted('none') },
  { label: 'State', cell: (c) => (c.active ? status('Active', 'good') : status('Waiting', '')) },
  figure('Consumed', 'consumed'), figure('Offset', 'offset'), figure('Lag', 'offset_lag'), figure('Credit', 'credits'),
];

/** @typedef {{links?: object[], publishers?: object[], consumers?: object[]}} Attachments */

/** @param {object} connection @returns {Promise<Attachments>} */
export async function loadAttachments({ name, vhost, protocol }) {
  if (protocol === 'AMQP 1-0') {
    const sessions = await get(path`connections/${name}/sessions`);
    return { links: sessions.flatMap((s) => [...s.incoming_links, ...s.outgoing_links].map((l) => ({ ...l, session: s.channel_number }))) };
  }
  if (protocol !== 'stream') return {};
  const route = path`stream/connections/${vhost}/${name}`;
  const [publishers, consumers] = await Promise.all([get(`${route}/publishers`), get(`${route}/consumers`)]);
  return { publishers, consumers };
}

/** @param {Attachments} attachments @returns {(HTMLElement | undefined)[]} */
export const attachmentCards = ({ links, publishers, consumers }) => [
  links && card('Links', table(linkColumns, links.slice(0, mostShown), { key: (l) => [l.session, l.handle], empty: 'No links.' })),
  publishers && card('Publishers', table(publisherColumns, publishers, { key: (p) => p.publisher_id, empty: 'No publishers.' })),
  consumers && card('Consumers', table(consumerColumns, consumers, { key: (c) => c.subscription_id, empty: 'No consumers.' })),
];

// One channel.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, rate, rateOf, yesNo } from '../core/format.js';
import { consumersCard } from '../parts/consumers.js';
import { card, clientLink, facts, heading, link, nodeLink } from '../widgets/basics.js';
import { chart, record } from '../widgets/chart.js';
import { table } from '../widgets/table.js';

/** @param {object} c @returns {HTMLElement} */
function flowsCard({ vhost, flows = [] }) {
  const columns = [
    { label: 'Exchange', style: 'name', cell: (f) => f.exchange !== undefined && link('exchange', vhost, f.exchange) },
    { label: 'Queue', style: 'name', cell: (f) => f.queue && link('queue', vhost, f.queue) },
    { label: 'Published', style: 'number', cell: (f) => f.exchange !== undefined && count(f.publish) },
    { label: 'Delivered', style: 'number', cell: (f) => f.exchange === undefined && count(f.deliver_get) },
  ];
  return card('What it uses', table(columns, flows.slice(0, 200), { key: (f) => [f.exchange, f.queue], empty: 'It has neither published nor been delivered anything.' }));
}

/** @type {import('../core/router.js').Page} */
export const channel = {
  title: 'Channel',
  section: () => 'channels',
  async load({ query: { name } }) {
    const route = path`channels/${name}`;
    const c = await get(route);
    return { c, rates: record(route, { Published: rateOf(c, 'publish'), Delivered: rateOf(c, 'deliver_get'), Acked: rateOf(c, 'ack') }) };
  },
  render: ({ c, rates }) => [
    heading(`Channel ${c.number}`, ['Of the connection ', clientLink('connection', c.connection_details.name), ` to virtual host ${c.vhost}`]),
    h('div.columns', {}, chart('Message rates', rates, rate), card('Details', facts({
      User: c.user,
      Node: nodeLink(c.node),
      Confirms: yesNo(c.confirm),
      Transactions: yesNo(c.transactional),
      Prefetch: c.prefetch_count ? count(c.prefetch_count) : 'no limit',
      'Shared prefetch': c.global_prefetch_count > 0 && count(c.global_prefetch_count),
      Unacked: count(c.messages_unacknowledged),
      Unconfirmed: count(c.messages_unconfirmed),
      Uncommitted: c.transactional && `${count(c.messages_uncommitted)} publishes, ${count(c.acks_uncommitted)} acks`,
    }))),
    consumersCard(c.consumer_details, 'queue'),
    flowsCard(c),
  ],
};

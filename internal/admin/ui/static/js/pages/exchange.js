// One exchange.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { rate, rateOf } from '../core/format.js';
import { go, href } from '../core/router.js';
import { bindingsCard } from '../parts/bindings.js';
import { publish } from '../parts/publish.js';
import { badge, button, card, facts, heading, pairs } from '../widgets/basics.js';
import { chart, record } from '../widgets/chart.js';
import { confirmRemoval } from '../widgets/dialog.js';

/** @param {object} x @param {string} name Its name in a path. @returns {import('../core/dom.js').Content} */
function actions({ vhost, type, internal }, name) {
  const remove = () => confirmRemoval({
    subject: name, warning: 'Its bindings, and any messages that it delays, go with it.', route: path`exchanges/${vhost}/${name}`, then: () => go('exchanges'),
  });
  return [
    type === 'x-delayed-message' && h('a.button', { href: href('messages', { vhost, name, kind: 'exchange' }) }, 'Delayed messages'),
    !internal && button('Publish', () => publish(vhost, name), 'primary'),
    !name.startsWith('amq.') && button('Delete', remove, 'danger'),
  ];
}

/** @type {import('../core/router.js').Page} */
export const exchange = {
  title: 'Exchange',
  section: () => 'exchanges',
  async load({ query: { vhost, name } }) {
    const route = path`exchanges/${vhost}/${name}`;
    const [x, outgoing, incoming] = await Promise.all([get(route), get(`${route}/bindings/source`), get(`${route}/bindings/destination`)]);
    return { x, outgoing, incoming, rates: record(route, { In: rateOf(x, 'publish_in'), Out: rateOf(x, 'publish_out') }) };
  },
  render: ({ x, outgoing, incoming, rates }, { query }) => [
    heading(x.name || '(default exchange)', [`Exchange in vhost ${x.vhost} `, badge(x.type, 'info')], actions(x, query.name)),
    h('div.columns', {}, chart('Message rates', rates, rate), card('Details', facts({
      Type: x.type, Durable: x.durable ? 'yes' : 'no', 'Auto-delete': x.auto_delete ? 'yes' : 'no', Internal: x.internal ? 'yes' : 'no',
      Arguments: pairs(x.arguments), Policy: x.policy,
    }))),
    bindingsCard('Bindings', outgoing, x.name ? { vhost: x.vhost, source: x.name } : undefined),
    incoming.length > 0 && bindingsCard('Bound to', incoming),
  ],
};

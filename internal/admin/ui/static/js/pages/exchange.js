// One exchange.
import { get, path, read } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, rate, rateOf, yesNo } from '../core/format.js';
import { goBackTo, href } from '../core/router.js';
import { bindingsCard } from '../parts/bindings.js';
import { publish } from '../parts/publish.js';
import { routingCard } from '../parts/routing.js';
import { badge, button, card, facts, heading, pairs } from '../widgets/basics.js';
import { chart, record } from '../widgets/chart.js';
import { confirmRemoval } from '../widgets/dialog.js';

/** @param {{type: string}} x @returns {boolean} */
const delays = (x) => x.type === 'x-delayed-message';

/** @param {string} vhost @param {string} name @returns {Promise<void>} */
async function remove(vhost, name) {
  const route = path`exchanges/${vhost}/${name}`;
  const [{ value: x, version }, outgoing, incoming] = await Promise.all([read(route), get(`${route}/bindings/source`), get(`${route}/bindings/destination`)]);
  const delayed = delays(x) && await get(path`messages/${vhost}/${name}`, { kind: 'exchange', count: 0 }).then((page) => count(page.total), () => 'unknown');
  confirmRemoval({
    subject: name, route, version, then: () => goBackTo('exchanges'),
    hits: { Exchange: name, 'Virtual host': vhost, Bindings: count(outgoing.length + incoming.length), 'Delayed messages': delayed },
    warning: 'Those go with it, and a client that publishes to it loses its channel.',
  });
}

/** @param {object} x @param {string} name Its name in a path. @returns {import('../core/dom.js').Content} */
const actions = (x, name) => [
  delays(x) && x.may.read && h('a.button', { href: href('messages', { vhost: x.vhost, name, kind: 'exchange' }) }, 'Delayed messages'),
  !x.internal && x.may.write && button('Publish', () => publish(x.vhost, name), 'primary'),
  !name.startsWith('amq.') && x.may.configure && button('Delete', () => remove(x.vhost, name), 'danger'),
];

/** @type {import('../core/router.js').Page} */
export const exchange = {
  title: 'Exchange',
  section: () => 'exchanges',
  async load({ query: { vhost, name } }) {
    const route = path`exchanges/${vhost}/${name}`;
    const isDefault = name === 'amq.default'; // It has a binding for every queue.
    const [x, outgoing, incoming] = await Promise.all([get(route), isDefault ? [] : get(`${route}/bindings/source`), get(`${route}/bindings/destination`)]);
    return { x, outgoing, incoming, rates: record(route, { In: rateOf(x, 'publish_in'), Out: rateOf(x, 'publish_out') }) };
  },
  render: ({ x, outgoing, incoming, rates }, view) => [
    heading(x.name || '(default exchange)', [`Exchange in virtual host ${x.vhost} `, badge(x.type, 'info')], actions(x, view.query.name)),
    routingCard(x, outgoing, view),
    h('div.columns', {}, chart('Message rates', rates, rate), card('Details', facts({
      Type: x.type, Durable: yesNo(x.durable), 'Auto-delete': yesNo(x.auto_delete), Internal: yesNo(x.internal), Arguments: pairs(x.arguments), Policy: x.policy,
    }))),
    x.name && bindingsCard('Bindings', outgoing, x.may.read && { vhost: x.vhost, source: x.name }),
    incoming.length > 0 && bindingsCard('Bound to', incoming),
  ],
};

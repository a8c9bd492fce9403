// A picture of how an exchange routes, with a key to try.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { parseObject } from '../core/json.js';
import { badge, card, code, link, muted, pairs } from '../widgets/basics.js';

/** @typedef {import('./bindings.js').Binding} Binding */
/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{queues: string[], held_by: string[], alternates: string[], bindings: Binding[], failure?: string}} Trial */

const mostBranches = 25;

/** @param {Binding} b @returns {string} */
const identity = (b) => JSON.stringify([b.source, b.destination_type, b.destination, b.properties_key]);

/** Draws the bindings that a trial took first, and follows those into further exchanges. @param {Binding[]} bindings @param {Trial} [trial] @param {Set<string>} drawn @returns {Content} */
function branches(bindings, trial, drawn) {
  const taken = new Set(trial?.bindings.map(identity));
  const ordered = bindings.toSorted((a, b) => taken.has(identity(b)) - taken.has(identity(a)) || a.routing_key.localeCompare(b.routing_key));
  return [
    ordered.slice(0, mostBranches).map((b) => h(`li.${taken.has(identity(b)) ? 'taken' : ''}`, { 'data-key': identity(b) },
      h('div.branch', {},
        h('span.key', {}, code(b.routing_key || (Object.keys(b.arguments).length > 0 ? '' : '(no key)')), pairs(b.arguments)),
        h('span.stop', {}, link(b.destination_type, b.vhost, b.destination), b.destination_type === 'exchange' && muted(' exchange')),
        taken.has(identity(b)) && badge('matches', 'good')),
      b.destination_type === 'exchange' && onward(b.destination, trial, drawn))),
    ordered.length > mostBranches && h('li', {}, h('div.branch', {}, muted(`and ${count(ordered.length - mostBranches)} more`))),
  ];
}

/** @param {string} exchange @param {Trial} [trial] @param {Set<string>} drawn Ends a cycle. @returns {Content} */
function onward(exchange, trial, drawn) {
  const next = drawn.has(exchange) ? [] : trial?.bindings.filter((b) => b.source === exchange) ?? [];
  drawn.add(exchange);
  return next.length > 0 && h('ul', {}, branches(next, trial, drawn));
}

/** @param {Trial} trial @returns {string} */
function verdict({ failure, queues, held_by: holders }) {
  const reached = queues.length > 0 && `It would reach ${queues.slice(0, mostBranches).join(', ')}${queues.length > mostBranches ? ` and ${count(queues.length - mostBranches)} more` : ''}.`;
  const held = holders.length > 0 && `It would wait in ${holders.join(', ')} first.`;
  return failure ?? ([reached, held].filter(Boolean).join(' ') || 'It would reach no queue.');
}

/** @param {object} x An exchange. @param {Binding[]} bindings Those from it. @param {import('../core/router.js').View} view @returns {HTMLElement} */
export function routingCard(x, bindings, { query, state, redraw }) {
  const { trial } = state;
  const drawn = new Set([x.name]);
  const onsubmit = async (event) => {
    event.preventDefault();
    const { key, headers } = event.target.elements;
    try {
      const given = headers.value.trim() && JSON.stringify(parseObject('Headers', headers.value));
      state.trial = await get(path`exchanges/${x.vhost}/${query.name}/route`, { routing_key: key.value, headers: given });
    } catch (error) {
      state.trial = { failure: error.message, bindings: [], alternates: [], queues: [], held_by: [] };
    }
    redraw();
  };
  const alternate = trial?.alternates.map((name) => h('li.taken', {},
    h('div.branch', {}, h('span.key', {}, muted('if nothing matches')), h('span.stop', {}, link('exchange', x.vhost, name), muted(' exchange'))), onward(name, trial, drawn)));
  return card('Routing', [
    h('div.toolbar', {}, h('form', { onsubmit },
      h('input', { name: 'key', 'aria-label': 'Routing key to try', placeholder: 'Routing key', autocomplete: 'off' }),
      h('input', { name: 'headers', 'aria-label': 'Headers to try (JSON)', placeholder: 'Headers (JSON)', autocomplete: 'off' }),
      h('button', {}, 'Try')),
    h('span', { role: 'status' }, trial ? h('strong', {}, verdict(trial)) : muted('Trying publishes nothing.'))),
    h('div.routes', {},
      h('span.stop.origin', {}, x.name || '(default exchange)', muted(` ${x.type}`)),
      h('ul', {}, x.name ? branches(bindings, trial, drawn) : h('li', {}, h('div.branch', {}, muted('the queue that the key names'))), alternate)),
  ]);
}

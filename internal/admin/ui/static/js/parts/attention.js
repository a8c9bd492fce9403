// What needs attention: the Overview's list, and the banner that other pages have during an outage.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, exitReason, plural, rate } from '../core/format.js';
import { href } from '../core/router.js';
import { card, link, muted, nodeLink, status } from '../widgets/basics.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{vhost?: string, name: string, figure: number, detail?: string}} Subject */
/** @typedef {{kind: string, count: number, subjects: Subject[]}} Concern */
/** @typedef {{tone: 'bad' | 'warn' | 'info', title: (n: number) => string, show: (s: Subject) => Content, all?: string}} Kind */

/** @param {Subject} s @param {Content} [detail] @returns {Content} */
const queue = (s, detail) => [link('queue', s.vhost, s.name), muted([` in vhost ${s.vhost}`, detail && ` · ${detail}`])];

/** @param {number} n @param {string} noun @param {string} one @param {string} many @returns {string} */
const sentence = (n, noun, one, many) => `${plural(n, noun)} ${n === 1 ? one : many}`;

/** @param {string} trouble @param {string} [sort] @returns {string} */
const queuesWith = (trouble, sort) => href('queues', { trouble, sort, reverse: sort && true });

/** @type {Record<string, Kind>} */
const kinds = {
  node_down: { tone: 'bad', title: (n) => sentence(n, 'node', 'is down', 'are down'), show: (s) => nodeLink(s.name) },
  down: { tone: 'bad', title: (n) => sentence(n, 'queue', 'is down', 'are down'), show: (s) => queue(s), all: queuesWith('down') },
  alarm: { tone: 'bad', title: () => 'Publishers are blocked', show: (s) => [nodeLink(s.name), muted(` is ${s.detail}`)] },
  damage: { tone: 'bad', title: () => 'Stored data is damaged or lost', show: (s) => [nodeLink(s.name), muted(`, ${plural(s.figure, 'finding')}`)] },
  link_failed: {
    tone: 'bad', title: (n) => sentence(n, 'link', 'is not moving messages', 'are not moving messages'), all: href('links'),
    show: (s) => [h('a', { href: href('links') }, s.name), muted(` in vhost ${s.vhost} · ${s.detail}`)],
  },
  at_risk: { tone: 'warn', title: (n) => `${plural(n, 'queue')} would not survive another failure`, show: (s) => queue(s), all: queuesWith('at_risk') },
  drained: { tone: 'info', title: (n) => sentence(n, 'node', 'is drained', 'are drained'), show: (s) => nodeLink(s.name) },
  growing: {
    tone: 'warn', title: (n) => sentence(n, 'queue', 'is growing', 'are growing'), show: (s) => queue(s, `by ${rate(s.figure)}`),
    all: queuesWith('growing', 'messages_ready_details.rate'),
  },
  unconsumed: {
    tone: 'warn', title: (n) => `${sentence(n, 'queue', 'has', 'have')} messages and no consumer`, show: (s) => queue(s, `${count(s.figure)} ready`),
    all: queuesWith('unconsumed', 'messages_ready'),
  },
  dropped: { tone: 'warn', title: () => 'Messages have been dropped', show: (s) => queue(s, `${count(s.figure)} ${exitReason(s.detail)}`) },
};

/** @param {Concern} concern @returns {HTMLElement} */
function describe({ kind, count: total, subjects }) {
  const { tone, title, show, all } = kinds[kind];
  const more = total > subjects.length && `and ${count(total - subjects.length)} more`;
  return h(`li.${tone}`, { 'data-key': kind }, h('strong', {}, status(title(total), tone)),
    h('ul', {}, subjects.map((subject) => h('li', {}, show(subject))), more && h('li', {}, all ? h('a', { href: all }, more) : muted(more))));
}

/** @param {Concern[]} concerns @returns {HTMLElement} */
export function attentionCard(concerns) {
  if (concerns.length === 0) return h('p.banner.good', { 'data-key': 'attention' }, 'Nothing needs attention.');
  return card('Needs attention', h('ul.concerns', {}, concerns.map(describe)));
}

/** @returns {Promise<Content>} */
export async function loadOutage() {
  const concerns = await get('attention', { nodes_only: true });
  const names = (kind) => concerns.find((concern) => concern.kind === kind)?.subjects.map((s) => s.name).join(', ');
  const [down, alarmed] = [names('node_down'), names('alarm')];
  return (down || alarmed) && h('p.banner.bad', { role: 'alert', 'data-key': 'outage' },
    down && [h('strong', {}, `Down: ${down}.`), ' Figures and clients from there are missing on this page. '],
    alarmed && h('strong', {}, `Publishers are blocked by an alarm on ${alarmed}. `),
    h('a', { href: href('overview') }, 'See what is affected'));
}

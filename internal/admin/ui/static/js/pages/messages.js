// The message browser: looks inside a queue, its history, a stream or a delaying exchange, without consuming.
import { get, path, read } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, exitReason, plural, time } from '../core/format.js';
import { refresh } from '../core/router.js';
import { lastDeath } from '../parts/message-actions.js';
import { actionsOnAll, searchBar, selectionBar, tabs } from '../parts/message-toolbar.js';
import { viewMessage } from '../parts/message-view.js';
import { badge, button, code, heading, link, muted, rowButton } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

/** @typedef {import('../core/router.js').View} View */
/**
 * @typedef {object} Browsed
 * @property {object} holder The queue or the exchange.
 * @property {import('../parts/message-actions.js').Source} source
 * @property {import('../parts/message-view.js').Message[]} messages
 * @property {number} total
 * @property {number} scanned
 * @property {string} next
 * @property {boolean} [searching]
 * @property {string} [failure] Why the search stopped.
 */

const pageSize = 50;
const previewBytes = 240;

/** Adds the next part of the page. @param {Browsed} browsed @param {Record<string, string>} query @returns {Promise<void>} */
async function readOn(browsed, { vhost, name, kind, show, search, since, offset }) {
  const { value: part, version } = await read(path`messages/${vhost}/${name}`, {
    kind, search, since, history: show === 'history' || undefined, waiting: Boolean(kind) || show === 'waiting' || undefined,
    cursor: browsed.next, offset: browsed.next ? undefined : offset, count: pageSize - browsed.messages.length, truncate: previewBytes,
  });
  browsed.source.version ??= version;
  Object.assign(browsed, part, { messages: [...browsed.messages, ...part.messages], scanned: browsed.scanned + part.scanned });
  browsed.searching = Boolean((search || since) && browsed.next) && browsed.messages.length < pageSize && !browsed.stopped;
}

/** Goes on until the page is full or the queue ends, and draws each step. @param {Browsed} browsed @param {View} view @returns {Promise<void>} */
async function searchOn(browsed, view) {
  const query = { ...view.query };
  while (browsed.searching && view.state.browsed === browsed && !view.ended) {
    await readOn(browsed, query).catch((error) => Object.assign(browsed, { searching: false, failure: error.message }));
    view.redraw();
  }
}

/** @param {View} view @returns {Promise<Browsed>} */
async function load(view) {
  const { query, state } = view;
  const { vhost, name, kind } = query;
  const browsed = { source: { vhost, name, kind }, messages: [], scanned: 0, next: query.cursor };
  const [holder] = await Promise.all([get(path`${kind ? 'exchanges' : 'queues'}/${vhost}/${name}`), readOn(browsed, query)]);
  browsed.holder = holder;
  browsed.source.isStream = holder.type === 'stream';
  // The IDs of a queue that has been declared anew are other messages'.
  if (state.browsed?.source.version !== browsed.source.version) Object.assign(state, { chosen: new Set(), trail: [] });
  state.browsed = browsed;
  searchOn(browsed, view);
  return browsed;
}

/** @param {import('../parts/message-view.js').Message} m @param {boolean} ofExchange @returns {HTMLElement} */
function stateOf(m, ofExchange) {
  if (m.left_as) return badge(exitReason(m.left_as), m.left_as === 'acked' ? '' : 'warn');
  return badge(ofExchange && m.state === 'ready' ? 'delayed' : m.state, m.state === 'ready' ? '' : 'info');
}

/** @param {Browsed} browsed @param {View} view @returns {import('../widgets/table.js').Column[]} */
function columns({ messages, source, holder }, { query, state: { chosen }, redraw }) {
  const picker = (label, ids) => h('input', {
    type: 'checkbox', 'aria-label': label, checked: ids.every((id) => chosen.has(id)),
    onchange: ({ target }) => {
      ids.forEach((id) => (target.checked ? chosen.add(id) : chosen.delete(id)));
      redraw();
    },
  });
  const diedIn = ({ queue, reason }) => queue && [link('queue', source.vhost, queue), ' ', badge(exitReason(reason), 'warn')];
  const isEditable = (m) => !source.isStream && !['history', 'unacked'].includes(m.state) && holder.may.read;
  const inDueOrder = query.kind || query.show === 'waiting';
  return [
    { label: picker('Select this page', messages.map((m) => m.id)), style: 'pick', cell: (m) => picker(`Select message ${m.position + 1}`, [m.id]) },
    source.isStream ? { label: 'Offset', style: 'number', cell: (m) => m.id.split(':')[1] } : { label: '#', style: 'number', cell: (m) => muted(count(m.position + 1)) },
    { label: 'Routing key', style: 'name', cell: (m) => m.routing_key },
    { label: 'Payload', style: 'preview', cell: (m) => [m.payload_encoding === 'base64' && badge('base64'), code(m.payload)] },
    !source.isStream && { label: query.show === 'history' ? 'Left as' : 'State', cell: (m) => stateOf(m, Boolean(query.kind)) },
    messages.some((m) => lastDeath(m).queue) && { label: 'Died in', cell: (m) => diedIn(lastDeath(m)) },
    { label: 'Size', style: 'number', cell: (m) => bytes(m.payload_bytes) },
    { label: inDueOrder ? 'Due' : 'Arrived', cell: (m) => muted(time(inDueOrder ? m.due_at : m.arrived_at)) },
    { label: '', style: 'tools', cell: (m) => rowButton('View', `message ${m.position + 1}`, () => viewMessage(source, m, isEditable(m))) },
  ];
}

/** @param {Browsed} browsed @param {View} view @returns {HTMLElement} */
function pager(browsed, { query: { search, since, cursor = '', offset = '' }, state: { trail }, update, redraw }) {
  const { messages, total, scanned, next, searching, failure } = browsed;
  const first = messages[0]?.position ?? total;
  const back = () => update(trail.pop() ?? { cursor: '', offset: Number(offset) ? Math.max(first - pageSize, 0) : '' });
  const forward = () => {
    trail.push({ cursor, offset });
    return update({ cursor: next, offset: '' });
  };
  const stop = () => {
    Object.assign(browsed, { stopped: true, searching: false });
    redraw();
  };
  return h('div.pager', {},
    h('span.meter', { role: 'status' },
      searching && h('progress', { value: scanned, max: total, 'aria-label': 'Searched' }),
      muted(search ? `${count(messages.length)} found in ${count(scanned)} searched, of ${count(total)}` : `${count(messages.length)} shown of ${count(total)}`),
      failure && h('span.problem', {}, failure)),
    searching && button('Stop', stop),
    button('Previous', back, '', { disabled: !cursor && !Number(offset) }),
    button((search || since) && messages.length < pageSize ? 'Search on' : 'Next', forward, '', { disabled: !next || searching }));
}

/** @param {Browsed} browsed @param {Record<string, string>} query @returns {string} */
function whyEmpty({ searching, next }, { search, since, show }) {
  if (searching) return 'Searching…';
  if (search || since) return next ? 'No message matches so far. The search has not reached the end.' : 'No message matches.';
  return show === 'history' ? 'No history. The policy key keep-acked turns it on.' : 'No messages here.';
}

/** @type {import('../core/router.js').Page} */
export const messages = {
  title: 'Messages',
  section: ({ kind }) => (kind ? 'exchanges' : 'queues'),
  still: true,
  load,
  render(browsed, view) {
    const { vhost, name, kind } = view.query;
    return [
      heading(kind ? 'Delayed messages' : 'Messages',
        [`${plural(browsed.total, 'message')} of `, link(kind ? 'exchange' : 'queue', vhost, name), ` in virtual host ${vhost}. Looking consumes nothing.`],
        button('Refresh', () => refresh()), actionsOnAll(browsed, view)),
      tabs(browsed, view),
      h('section.card', {}, searchBar(view), selectionBar(browsed, view),
        table(columns(browsed, view), browsed.messages, { key: (m) => m.id, empty: whyEmpty(browsed, view.query) }),
        pager(browsed, view)),
    ];
  },
};

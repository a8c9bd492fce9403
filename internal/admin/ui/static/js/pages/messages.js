// The message browser: looks inside a queue, or a delaying exchange, without consuming.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, plural, time } from '../core/format.js';
import { refresh } from '../core/router.js';
import { deleteMessages, moveMessages, returnMessages } from '../parts/message-actions.js';
import { viewMessage } from '../parts/message-view.js';
import { badge, button, code, heading, link, muted, rowButton } from '../widgets/basics.js';
import { table } from '../widgets/table.js';

/** @typedef {import('../core/router.js').View} View */
/** @typedef {{messages: import('../parts/message-view.js').Message[], total: number, scanned: number, next: string}} MessagePage */

const pageSize = 50;
const previewBytes = 240;
/** After this long a search shows what it has, and the user chooses whether it goes on. */
const searchMillis = 3000;

/** @param {View} view @returns {Promise<MessagePage>} */
async function load({ query: { vhost, name, kind, search, offset, cursor }, state }) {
  const deadline = Date.now() + searchMillis;
  const found = { messages: [], total: 0, scanned: 0, next: cursor };
  do {
    const page = await get(path`messages/${vhost}/${name}`, {
      kind, search, cursor: found.next, offset: found.next ? undefined : offset, count: pageSize - found.messages.length, truncate: previewBytes,
    });
    Object.assign(found, page, { messages: [...found.messages, ...page.messages], scanned: found.scanned + page.scanned });
  } while (search && found.next && found.messages.length < pageSize && Date.now() < deadline);
  state.chosen = new Set(found.messages.map((m) => m.id).filter((id) => state.chosen?.has(id)));
  state.trail ??= [];
  return found;
}

/** @param {MessagePage} page @param {View} view @returns {import('../widgets/table.js').Column[]} */
function columns({ messages }, { query, state: { chosen }, redraw }) {
  const picker = (label, ids) => h('input', {
    type: 'checkbox', 'aria-label': label, checked: ids.every((id) => chosen.has(id)),
    onchange: ({ target }) => {
      ids.forEach((id) => (target.checked ? chosen.add(id) : chosen.delete(id)));
      redraw();
    },
  });
  const death = (m) => m.properties.headers?.['x-death']?.[0]?.reason;
  return [
    { label: picker('Select this page', messages.map((m) => m.id)), style: 'pick', cell: (m) => picker(`Select message ${m.position + 1}`, [m.id]) },
    { label: '#', style: 'number', cell: (m) => muted(count(m.position + 1)) },
    { label: 'Routing key', style: 'name', cell: (m) => m.routing_key },
    { label: 'Payload', style: 'preview', cell: (m) => [m.payload_encoding === 'base64' && badge('base64'), code(m.payload)] },
    { label: 'State', cell: (m) => [badge(query.kind ? 'delayed' : m.state, m.state === 'ready' ? '' : 'info'), death(m) && badge(death(m), 'warn')] },
    { label: 'Size', style: 'number', cell: (m) => bytes(m.payload_bytes) },
    { label: query.kind ? 'Due' : 'Arrived', cell: (m) => muted(time(query.kind ? m.due_at : m.arrived_at)) },
    { label: '', style: 'tools', cell: (m) => rowButton('View', `message ${m.position + 1}`, () => viewMessage(query, m)) },
  ];
}

/** @param {MessagePage} page @param {View} view @returns {HTMLElement} */
function toolbar({ total }, { query, state, update }) {
  const restart = (changes) => (event) => {
    event.preventDefault();
    state.trail = [];
    update({ cursor: '', offset: '', search: '', ...changes(event.target.elements[0].value) });
  };
  // "All" is not offered during a search, where it would seem to mean the matches.
  const all = state.chosen.size === 0 && !query.search;
  const action = (verb, act, style) => button(all ? `${verb} all` : verb, () => act(query, all ? { all } : { ids: [...state.chosen] }), style,
    { 'data-key': verb, disabled: all ? total === 0 : state.chosen.size === 0 });
  return h('div.toolbar', {},
    h('form', { role: 'search', onsubmit: restart((search) => ({ search })) },
      h('input', { type: 'search', 'aria-label': 'Search messages', placeholder: 'Search body, properties, key  ( / )', value: query.search }), h('button', {}, 'Search')),
    h('form', { onsubmit: restart((position) => ({ offset: position - 1 })) },
      h('input', { type: 'number', 'aria-label': 'Position', placeholder: 'Position', min: 1, required: true }), h('button', {}, 'Jump')),
    h('div.actions', {},
      state.chosen.size > 0 && muted(`${state.chosen.size} selected`),
      action('Move', moveMessages), !query.kind && action('Return', returnMessages), action('Delete', deleteMessages, 'danger')));
}

/** @param {MessagePage} page @param {View} view @returns {HTMLElement} */
function pager({ messages, total, scanned, next }, { query: { search, cursor = '', offset = '' }, state: { trail }, update }) {
  const first = messages[0]?.position ?? total;
  const back = () => update(trail.pop() ?? { cursor: '', offset: search ? '' : Math.max(first - pageSize, 0) });
  const forward = () => {
    trail.push({ cursor, offset });
    return update({ cursor: next, offset: '' });
  };
  return h('div.pager', {},
    muted(search ? `${count(messages.length)} found in ${count(scanned)} searched` : `${count(messages.length)} shown of ${count(total)}`),
    button('Previous', back, '', { disabled: !cursor && !Number(offset) }),
    button(search ? 'Search on' : 'Next', forward, '', { disabled: !next }));
}

/** @type {import('../core/router.js').Page} */
export const messages = {
  title: 'Messages',
  section: ({ kind }) => (kind ? 'exchanges' : 'queues'),
  still: true,
  load,
  render(page, view) {
    const { vhost, name, kind, search } = view.query;
    return [
      heading(kind ? 'Delayed messages' : 'Messages',
        [`${plural(page.total, 'message')} in `, link(kind ? 'exchange' : 'queue', vhost, name), '. Looking consumes nothing.'], button('Refresh', refresh)),
      h('section.card', {}, toolbar(page, view),
        table(columns(page, view), page.messages, { key: (m) => m.id, empty: search ? 'No message matches.' : 'No messages here.' }),
        pager(page, view)),
    ];
  },
};

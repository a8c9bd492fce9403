// The message browser's tabs, search, and actions on the chosen messages or on all.
import { get, nodeTime, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural, time } from '../core/format.js';
import { href } from '../core/router.js';
import { button, muted } from '../widgets/basics.js';
import { actOnMessages, repeat } from './message-actions.js';

/** @typedef {import('../core/router.js').View} View */
/** @typedef {import('../pages/messages.js').Browsed} Browsed */

/** @param {Browsed} browsed @param {View} view @returns {import('../core/dom.js').Content} */
export function tabs({ holder, source }, { query: { vhost, name, kind, show = '' } }) {
  const waiting = holder.messages_retrying + holder.messages_delayed;
  const tab = (value, label, figure) =>
    h('a', { href: href('messages', { vhost, name, show: value }), 'aria-current': value === show && 'page' }, label, ' ', muted(count(figure)));
  return !kind && !source.isStream && h('nav.tabs', { 'aria-label': 'Messages' },
    tab('', 'In the queue', holder.messages), tab('waiting', 'Waiting', waiting), tab('history', 'History', holder.messages_history));
}

/** The verbs that the user may apply to what is shown. @param {Browsed} browsed @param {View} view @returns {string[]} */
function verbs({ holder: { may }, source }, { query: { kind, show } }) {
  if (source.isStream) return [may.publish && 'Replay'].filter(Boolean);
  if (show === 'history') return [may.publish && 'Replay', may.configure && 'Erase'].filter(Boolean);
  return [show === 'waiting' && 'Release', 'Move', !kind && !show && may.publish && 'Return', 'Delete'].filter(Boolean);
}

/** Counts on the server what "all" is now. @param {string} verb @param {Browsed} browsed @param {View} view @returns {Promise<import('./message-actions.js').Selection>} */
async function selectAll(verb, { source }, { query: { vhost, name, kind, show, search, since } }) {
  if (verb !== 'Replay' && verb !== 'Erase') {
    const { total } = await get(path`messages/${vhost}/${name}`, { kind, waiting: show === 'waiting' || undefined, count: 0 });
    return { count: total, choice: { all: true }, scope: `all ${count(total)} that are ${show ? 'waiting' : 'there'} now` };
  }
  // What arrives after the count is not meant.
  const choice = { search: search || undefined, since: Number(since) || undefined, until: nodeTime() };
  const { done } = await repeat(source, verb.toLowerCase(), { ...choice, dry_run: true });
  const scope = [`all ${count(done)}`, search && `that have "${search}"`, since && `from ${time(Number(since))} on`].filter(Boolean).join(' ');
  return { count: done, choice, scope };
}

/** These stand apart from the buttons for a selection, so that neither ever turns into the other. @param {Browsed} browsed @param {View} view @returns {import('../core/dom.js').Content} */
export function actionsOnAll(browsed, view) {
  const { show, search, since } = view.query;
  // Replays and erasures take the search. The others would seem to, and a tab's, and would not.
  const meansWhatIsShown = (verb) => ['Replay', 'Erase'].includes(verb) || !search && !since && (!show || verb === 'Release');
  return verbs(browsed, view).filter(meansWhatIsShown).map((verb) =>
    button(`${verb} all…`, async () => actOnMessages(verb, browsed.source, await selectAll(verb, browsed, view)),
      ['Delete', 'Erase'].includes(verb) ? 'danger' : '', { disabled: browsed.total === 0 }));
}

/** @param {Browsed} browsed @param {View} view @returns {HTMLElement} */
export function selectionBar(browsed, view) {
  const { chosen } = view.state;
  const selection = () => ({ count: chosen.size, choice: { ids: [...chosen] }, scope: `the ${count(chosen.size)} that you have ticked` });
  const clear = () => {
    chosen.clear();
    view.redraw();
  };
  const disabled = chosen.size === 0;
  return h('div.toolbar.selection', { 'data-key': 'selection' },
    muted(`${plural(chosen.size, 'message')} selected`),
    verbs(browsed, view).map((verb) =>
      button(verb, () => actOnMessages(verb, { ...browsed.source, onDone: clear }, selection()), ['Delete', 'Erase'].includes(verb) ? 'danger' : '', { disabled })),
    button('Clear', clear, 'quiet', { disabled }));
}

/** @param {View} view @returns {HTMLElement} */
export function searchBar({ query, state, update }) {
  const restart = (changes) => (event) => {
    event.preventDefault();
    state.trail = [];
    update({ cursor: '', offset: '', ...changes(event.target.elements[0].value) });
  };
  const inDueOrder = query.show === 'waiting' || query.kind;
  const since = query.since && time(Number(query.since)).replace(' ', 'T');
  return h('div.toolbar', {},
    h('form', { role: 'search', onsubmit: restart((search) => ({ search })) },
      h('input', { type: 'search', 'aria-label': 'Search messages', placeholder: 'Search body, properties, key  ( / )', value: query.search }), h('button', {}, 'Search')),
    !inDueOrder && [
      h('form', { onsubmit: restart((moment) => ({ since: moment && new Date(moment).getTime() })) },
        h('input', { type: 'datetime-local', step: 1, 'aria-label': 'Arrived since', title: 'Arrived since', value: since }), h('button', {}, 'Seek')),
      h('form', { onsubmit: restart((position) => ({ offset: position - 1, search: '', since: '' })) },
        h('input', { type: 'number', 'aria-label': 'Position', placeholder: 'Position', min: 1, required: true }), h('button', {}, 'Jump')),
    ]);
}

// Shovels, federation links, and the upstreams that those lead to.
import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, rate } from '../core/format.js';
import { refresh } from '../core/router.js';
import { may } from '../core/session.js';
import { addShovel, addUpstream } from '../parts/link-forms.js';
import { badge, banner, button, card, code, heading, link, muted, pairs, rowButton, status } from '../widgets/basics.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { table } from '../widgets/table.js';
import { toast } from '../widgets/toast.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{vhost: string, name: string, value: object}} Definition */

const tones = { running: 'good', starting: 'info', blocked: 'warn', terminated: 'bad', error: 'bad' };

/** @param {Content} first @param {Content} second @returns {Content} */
const twoLines = (first, second) => [first, second && h('div.muted', {}, second)];

/** @param {string} state @param {{last_error?: string}} report @returns {Content} */
const stateOf = (state, { last_error: error }) =>
  twoLines(status(state, tones[state]), error && (state === 'running' ? `Earlier: ${error}` : error));

/** @type {import('../widgets/table.js').Column[]} */
const figures = [
  { label: 'Node', cell: (l) => muted(l.node) },
  { label: 'Forwarded', style: 'number', cell: (l) => count(l.forwarded) },
  { label: 'Rate', style: 'number', cell: (l) => rate(l.forwarded_details.rate) },
];

/** @param {string} name @param {string} route @returns {HTMLElement} */
const restartButton = (name, route) => rowButton('Restart', name, async () => {
  await send('DELETE', route);
  toast(`Restarted ${name}.`);
  await refresh();
});

/** @param {string} noun @param {string} component @param {{vhost: string, name: string}} subject @param {string} warning @returns {Content} */
const deleteButton = (noun, component, { vhost, name }, warning) => may('policymaker') &&
  rowButton('Delete', name, () => confirmRemoval({ subject: `${noun} ${name}`, warning, route: path`parameters/${component}/${vhost}/${name}` }));

/** @param {{vhost: string, name: string}} shovel @returns {Content} */
const deleteShovelButton = (shovel) => deleteButton('shovel', 'shovel', shovel, 'What it has not moved stays in its source queue.');

/** @param {object} shovel @param {'src' | 'dest'} end @returns {Content} */
function endOf(shovel, end) {
  const exchange = shovel[`${end}_exchange`];
  return twoLines(shovel[`${end}_queue`] ?? (exchange && [exchange, ' ', badge('exchange')]), shovel[`${end}_uri`]);
}

/** @type {import('../widgets/table.js').Column[]} */
const shovelColumns = [
  { label: 'Name', style: 'name', cell: (s) => twoLines([s.name, ' ', s.type === 'static' && badge('static')], s.vhost) },
  { label: 'From', style: 'address', cell: (s) => endOf(s, 'src') },
  { label: 'To', style: 'address', cell: (s) => endOf(s, 'dest') },
  { label: 'State', style: 'name', cell: (s) => stateOf(s.state, s) },
  ...figures,
  { label: '', style: 'tools', cell: (s) => [restartButton(s.name, path`shovels/vhost/${s.vhost}/${s.name}/restart`), s.type === 'dynamic' && deleteShovelButton(s)] },
];

/** @type {import('../widgets/table.js').Column[]} */
const federationColumns = [
  { label: 'Name', style: 'name', cell: (l) => twoLines(link(l.type, l.vhost, l.name), `${l.type} in ${l.vhost}`) },
  { label: 'Upstream', style: 'address', cell: (l) => twoLines(l.upstream, l.uri) },
  { label: 'State', style: 'name', cell: (l) => stateOf(l.status, l) },
  ...figures,
  { label: '', style: 'tools', cell: (l) => restartButton(`${l.name} from ${l.upstream}`, path`federation-links/vhost/${l.vhost}/${l.id}/${l.node}/restart`) },
];

/** @param {Definition[]} rows @param {(row: Definition) => Content} tools @returns {HTMLElement} */
const definitionTable = (rows, tools) => table([
  { label: 'Name', style: 'name', cell: (d) => d.name },
  { label: 'Vhost', cell: (d) => muted(d.vhost) },
  { label: 'Definition', style: 'name', cell: (d) => pairs(d.value) },
  { label: '', style: 'tools', cell: tools },
], rows, { key: (d) => [d.vhost, d.name], empty: 'None.' });

/** A policymaker may not read states, and sees the shovels' definitions in their place. @returns {Promise<object>} */
async function load() {
  const routes = may('monitoring') ? ['shovels', 'federation-links'] : ['link-definitions/shovel'];
  const [upstreams, shovels, federation] = await Promise.all(['link-definitions/federation-upstream', ...routes].map((route) => get(route)));
  return { upstreams, shovels, federation };
}

/** @type {import('../core/router.js').Page} */
export const links = {
  title: 'Links',
  icon: 'M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1',
  tag: ['monitoring', 'policymaker'],
  load,
  render: ({ upstreams, shovels, federation }) => [
    heading('Links', ['Shovels move messages between brokers. A policy with ', code('federation-upstream'), ' federates what it matches.']),
    !federation && banner('States and rates need the monitoring tag.', 'info'),
    card('Shovels',
      federation ? table(shovelColumns, shovels, { key: (s) => [s.type, s.vhost, s.name], empty: 'None.' }) : definitionTable(shovels, deleteShovelButton),
      may('policymaker') && button('Add shovel', addShovel)),
    federation && card('Federation links', table(federationColumns, federation, { key: (l) => l.id, empty: 'None.' })),
    card('Upstreams', definitionTable(upstreams, (u) => deleteButton('upstream', 'federation-upstream', u, 'Its links stop.')),
      may('policymaker') && button('Add upstream', addUpstream)),
  ],
};

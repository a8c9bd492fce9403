// Shovels, federation links, and the upstreams that those lead to.
import { get, path, send } from '../core/api.js';
import { count, rate } from '../core/format.js';
import { refresh } from '../core/router.js';
import { may } from '../core/session.js';
import { addShovel, addUpstream, deleteShovel, deleteUpstream } from '../parts/link-forms.js';
import { badge, banner, button, card, code, heading, link, muted, nodeLink, pairs, rowButton, status, twoLines } from '../widgets/basics.js';
import { table } from '../widgets/table.js';
import { toast } from '../widgets/toast.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{vhost: string, name: string, value: object}} Definition */

const tones = { running: 'good', starting: 'info', blocked: 'warn', terminated: 'bad', error: 'bad', unknown: 'bad' };

/** @param {string} state @param {{last_error?: string}} report @returns {Content} */
const stateOf = (state, { last_error: error }) =>
  twoLines(status(state, tones[state]), error && (state === 'running' ? `Earlier: ${error}` : error));

/** @type {import('../widgets/table.js').Column[]} */
const figures = [
  { label: 'Node', cell: (l) => nodeLink(l.node) },
  { label: 'Forwarded', style: 'number', cell: (l) => count(l.forwarded) },
  { label: 'Rate', style: 'number', cell: (l) => rate(l.forwarded_details?.rate) },
];

/** @param {string} name @param {string} route @returns {HTMLElement} */
const restartButton = (name, route) => rowButton('Restart', name, async () => {
  await send('DELETE', route);
  toast(`Restarted ${name}.`);
  await refresh();
});

/** @param {{vhost: string, name: string}} shovel @returns {Content} */
const deleteShovelButton = (shovel) => may('policymaker') && rowButton('Delete', shovel.name, () => deleteShovel(shovel));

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
  { label: '', style: 'tools', cell: (s) => [s.node && restartButton(s.name, path`shovels/vhost/${s.vhost}/${s.name}/restart`), s.type === 'dynamic' && deleteShovelButton(s)] },
];

/** @type {import('../widgets/table.js').Column[]} */
const federationColumns = [
  { label: 'Name', style: 'name', cell: (l) => twoLines(link(l.type, l.vhost, l.name), `${l.type} in ${l.vhost}`) },
  { label: 'Upstream', style: 'address', cell: (l) => twoLines(l.upstream, l.uri) },
  { label: 'State', style: 'name', cell: (l) => stateOf(l.status, l) },
  ...figures,
  { label: '', style: 'tools', cell: (l) => restartButton(`${l.name} from ${l.upstream}`, path`federation-links/vhost/${l.vhost}/${l.id}/${l.node}/restart`) },
];

/** @param {Definition[]} rows @param {(row: Definition) => Content} tools @param {string} empty @returns {HTMLElement} */
const definitionTable = (rows, tools, empty) => table([
  { label: 'Name', style: 'name', cell: (d) => d.name },
  { label: 'Vhost', cell: (d) => muted(d.vhost) },
  { label: 'Definition', style: 'name', cell: (d) => pairs(d.value) },
  { label: '', style: 'tools', cell: tools },
], rows, { key: (d) => [d.vhost, d.name], empty });

/** @param {Definition} shovel One that no node reports. @returns {object} */
const unreported = ({ vhost, name, value }) => ({
  vhost, name, type: 'dynamic', state: 'unknown', last_error: 'No node in reach runs it.',
  src_queue: value['src-queue'], src_exchange: value['src-exchange'], dest_queue: value['dest-queue'], dest_exchange: value['dest-exchange'],
});

/** A policymaker may not read states, and sees the shovels' definitions in their place. @returns {Promise<object>} */
async function load() {
  const states = may('monitoring') ? ['shovels', 'federation-links'] : [];
  const [upstreams, defined, running, federation] = await Promise.all(['link-definitions/federation-upstream', 'link-definitions/shovel', ...states].map((route) => get(route)));
  const isReported = (d) => running.some((s) => s.type === 'dynamic' && s.vhost === d.vhost && s.name === d.name);
  return { upstreams, federation, shovels: running ? [...defined.filter((d) => !isReported(d)).map(unreported), ...running] : defined };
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
      federation ? table(shovelColumns, shovels, { key: (s) => [s.type, s.vhost, s.name], empty: 'No shovels.' }) : definitionTable(shovels, deleteShovelButton, 'No shovels.'),
      may('policymaker') && button('Add shovel', addShovel)),
    federation && card('Federation links', table(federationColumns, federation, { key: (l) => l.id, empty: upstreams.length > 0 ? 'No node in reach runs one.' : 'No federation links.' })),
    card('Upstreams', definitionTable(upstreams, (u) => may('policymaker') && rowButton('Delete', u.name, () => deleteUpstream(u)), 'No upstreams.'),
      may('policymaker') && button('Add upstream', addUpstream)),
  ],
};

// One node, and taking it out of service.
import { get, path, queryString, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, duration, plural } from '../core/format.js';
import { href, refresh } from '../core/router.js';
import { may } from '../core/session.js';
import { badge, banner, button, card, facts, heading, meter, status, tiles } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox } from '../widgets/fields.js';
import { table } from '../widgets/table.js';
import { toast } from '../widgets/toast.js';

/** @param {object} n @returns {HTMLElement} */
export function nodeState(n) {
  if (!n.running) return status('Down', 'bad');
  if (n.mem_alarm || n.disk_free_alarm) return status(n.mem_alarm ? 'Low on memory' : 'Low on disk', 'bad');
  return n.being_drained ? status('Drained', 'info') : status('Running', 'good');
}

/** @param {string} name @returns {Promise<{items: object[], filtered_count: number, sum: number}>} */
const servedBy = (name) => get('queues', { node: name, page: 1, page_size: 1, columns: 'name', sum: 'messages' });

/** @param {string} name @returns {Promise<void>} */
async function drain(name) {
  const [node, queues] = await Promise.all([get(path`nodes/${name}`), servedBy(name)]);
  formDialog({
    title: `Drain ${name}?`, action: 'Drain', danger: true,
    content: [
      facts({ Connections: count(node.sockets_used), 'Queues that it serves': count(queues.filtered_count), 'Their messages': count(queues.sum) }),
      h('p', {}, 'Its clients are disconnected and refused, and other nodes lead its replicated queues, until it is revived or restarts.'),
      checkbox('Also move the queues that have one copy, with their messages', 'move'),
    ],
    submit: async ({ move }, progress) => {
      progress.report('Draining…');
      const { still_served: left } = await send('POST', `maintenance/drain${queryString({ node: name, move_queues: Boolean(move) })}`);
      return `Drained ${name}.${left.length > 0 ? ` It still serves ${plural(left.length, 'queue')}.` : ''}`;
    },
  });
}

/** @param {string} name @returns {Promise<void>} */
async function revive(name) {
  await send('POST', `maintenance/revive${queryString({ node: name })}`);
  toast(`Revived ${name}.`);
  await refresh();
}

/** @param {object} n @param {object[]} listeners @returns {HTMLElement} */
const details = (n, listeners) => h('div.columns', {},
  card('Resources', facts({
    Memory: meter('Memory', n.mem_used, n.mem_limit, bytes),
    'Free disk': `${bytes(n.disk_free)}; publishers are blocked below ${bytes(n.disk_free_limit)}`,
    'File descriptors': meter('File descriptors', n.fd_used, n.fd_total, count),
    Processors: count(n.processors),
    Version: n.product_version,
    'Process ID': n.os_pid,
  })),
  card('Listeners', table([
    { label: 'Protocol', cell: (l) => l.protocol },
    { label: 'Address', style: 'name', cell: (l) => l.ip_address },
    { label: 'Port', style: 'number', cell: (l) => l.port },
  ], listeners.filter((l) => l.node === n.name), { key: (l) => [l.ip_address, l.port], empty: 'No listeners.' })));

/** @type {import('../core/router.js').Page} */
export const node = {
  title: 'Node',
  tag: 'monitoring',
  section: () => 'overview',
  load: ({ query: { name } }) => Promise.all([get(path`nodes/${name}`), get('overview', { columns: 'listeners' }), servedBy(name)]),
  render: ([n, { listeners }, queues]) => [
    heading(n.name, ['Node ', badge(n.type), nodeState(n)],
      n.running && may('administrator') && (n.being_drained ? button('Revive', () => revive(n.name), 'primary') : button('Drain', () => drain(n.name), 'danger'))),
    n.damage_findings > 0 && banner(`It has ${plural(n.damage_findings, 'finding')} of damaged or lost data. Its log, and "warren health" on it, name the queues and files.`, 'bad'),
    tiles({
      [n.running ? 'Queues that it serves' : 'Queues that wait for it']: h('a', { href: href('queues', { node: n.name }) }, count(queues.filtered_count)),
      Messages: n.running ? count(queues.sum) : 'unknown',
      Connections: n.running ? h('a', { href: href('connections', { filter: n.name }) }, count(n.sockets_used)) : 'unknown',
      Uptime: n.running ? duration(n.uptime / 1000) : 'unknown',
    }),
    n.running && details(n, listeners),
  ],
};

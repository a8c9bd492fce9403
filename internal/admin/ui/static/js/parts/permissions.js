// Permissions in a virtual host, and on a topic exchange.
import { get, only, path, read, send, vhostNames } from '../core/api.js';
import { count } from '../core/format.js';
import { button, card, code, muted, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, hint, row, select } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @typedef {{user: string, vhost: string, exchange?: string, configure?: string, write: string, read: string}} Permission */
/** @typedef {{route: string, title: string, noun: string, rights: string[], hasExchange: boolean, explanation: string, loss: string}} Kind */

/** @type {Kind} */
export const vhostPermissions = {
  route: 'permissions', title: 'Permissions', noun: 'permissions', rights: ['Configure', 'Write', 'Read'], hasExchange: false,
  explanation: 'Each is a regular expression over the names of queues and exchanges. Empty allows nothing.',
  loss: 'The user can no longer connect to it, and their consumers there are cancelled.',
};

/** @type {Kind} */
export const topicPermissions = {
  route: 'topic-permissions', title: 'Topic permissions', noun: 'topic permissions', rights: ['Write', 'Read'], hasExchange: true,
  explanation: 'Each is a regular expression over routing keys.',
  loss: 'With none, the user may publish and bind with any key on that exchange.',
};

/** @param {Kind} kind @param {Permission} p @returns {string} */
const routeOf = (kind, p) => path`${kind.route}/${p.vhost}/${p.user}` + (kind.hasExchange ? path`/${p.exchange}` : '');

/** @param {Permission} p @returns {string} */
const subjectOf = (p) => `${p.user} in ${p.vhost}${p.exchange ? ` on ${p.exchange}` : ''}`;

/** @param {Kind} kind @param {Permission} chosen @returns {Promise<{value?: Permission, version?: string}>} What is stored for that user and place, if anything. */
async function readPresent(kind, chosen) {
  const all = await get(path`users/${chosen.user}/${kind.route}`);
  if (!all.some((p) => p.vhost === chosen.vhost && p.exchange === chosen.exchange)) return {};
  const { value, version } = await read(routeOf(kind, chosen));
  return { value: kind.hasExchange ? value[0] : value, version };
}

/** The fields show what the chosen user has in the chosen place. @param {Kind} kind @param {string[]} users @param {Permission} [listed] @returns {Promise<void>} */
async function edit(kind, users, listed) {
  const place = {
    user: select('User', 'user', listed ? [listed.user] : users),
    vhost: select('Virtual host', 'vhost', listed ? [listed.vhost] : await vhostNames()),
    ...kind.hasExchange && { exchange: field('Exchange', 'exchange', { value: listed?.exchange ?? 'amq.topic', readonly: Boolean(listed), required: true }) },
  };
  const patterns = kind.rights.map((right) => field(right, right.toLowerCase(), { 'data-blame': right.toLowerCase() }));
  const standing = hint('');
  let shown;
  const show = async () => {
    const chosen = Object.fromEntries(Object.entries(place).map(([name, { control }]) => [name, control.value]));
    const mine = shown = readPresent(kind, chosen);
    patterns.forEach(({ control }) => { control.disabled = true; }); // Or what is typed meanwhile would be overwritten.
    const { value } = await mine;
    if (mine !== shown) return;
    patterns.forEach(({ control }) => Object.assign(control, { value: value?.[control.name] ?? '.*', disabled: false }));
    standing.textContent = `${value ? 'These are the present ones.' : 'There are none yet.'} ${kind.explanation}`;
  };
  await show();
  const chooser = row(Object.values(place));
  chooser.onchange = show;
  formDialog({
    title: `Set ${kind.noun}`, action: 'Save', content: [chooser, standing, patterns],
    submit: async ({ user, vhost, exchange }) => {
      const { version } = await shown;
      const body = { exchange, ...Object.fromEntries(patterns.map(({ control }) => [control.name, control.value])) };
      await send('PUT', path`${kind.route}/${vhost}/${user}`, body, only(version));
      return `Saved the ${kind.noun} of ${user} in ${vhost}.`;
    },
  });
}

/** @param {Kind} kind @param {Permission} p @returns {Promise<void>} */
async function revoke(kind, p) {
  const [{ version }, connections] = await Promise.all([read(routeOf(kind, p)), get(path`connections/username/${p.user}`, { columns: 'vhost' })]);
  confirmRemoval({
    action: 'Remove', subject: `the ${kind.noun} of ${subjectOf(p)}`, route: routeOf(kind, p), version, warning: kind.loss,
    hits: { User: p.user, 'Virtual host': p.vhost, Exchange: p.exchange, 'Open connections': count(connections.filter((c) => c.vhost === p.vhost).length) },
  });
}

/** @param {Kind} kind @param {Permission[]} rows @param {string[]} users @returns {HTMLElement} */
export function permissionsCard(kind, rows, users) {
  const columns = [
    { label: 'User', style: 'name', cell: (p) => p.user },
    { label: 'Vhost', style: 'name', cell: (p) => p.vhost },
    kind.hasExchange && { label: 'Exchange', style: 'name', cell: (p) => p.exchange },
    ...kind.rights.map((label) => ({ label, style: 'name', cell: (p) => (p[label.toLowerCase()] ? code(p[label.toLowerCase()]) : muted('nothing')) })),
    { label: '', style: 'tools', cell: (p) => [rowButton('Edit', subjectOf(p), () => edit(kind, users, p)), rowButton('Remove', subjectOf(p), () => revoke(kind, p))] },
  ];
  return card(kind.title, table(columns, rows, { key: subjectOf, empty: `No ${kind.noun}.` }), button(`Set ${kind.noun}`, () => edit(kind, users)));
}

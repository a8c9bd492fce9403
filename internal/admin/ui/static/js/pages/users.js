// Users and their permissions.
import { get, only, path, read, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { remember, session } from '../core/session.js';
import { describeLimits, editLimits } from '../parts/limits.js';
import { permissionsCard, topicPermissions, vhostPermissions } from '../parts/permissions.js';
import { badge, button, card, heading, muted, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { checkbox, field, group } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @typedef {{name: string, tags: string[], password_hash: string, hashing_algorithm: string, limits: object}} User */

const knownTags = ['management', 'policymaker', 'monitoring', 'administrator', 'impersonator'];

/** @param {string} [name] That of the user to change. @returns {Promise<void>} */
async function editUser(name) {
  const { value: present, version } = name ? await read(path`users/${name}`) : {};
  const tags = [...new Set([...knownTags, ...present?.tags ?? []])];
  formDialog({
    title: present ? 'Edit user' : 'Add user', action: 'Save',
    content: [
      field('Name', 'name', { value: name, readonly: Boolean(present), required: true }),
      field('Password', 'password', { type: 'password', autocomplete: 'new-password', required: !present, placeholder: present && 'Empty keeps the present one' }),
      group('Tags', h('div.checks', {}, tags.map((tag, index) => checkbox(tag, `tag${index}`, present?.tags.includes(tag))))),
    ],
    submit: async (values) => {
      const secret = values.password ? { password: values.password } : { password_hash: present.password_hash, hashing_algorithm: present.hashing_algorithm };
      await send('PUT', path`users/${name ?? values.name}`, { ...secret, tags: tags.filter((_, index) => values[`tag${index}`]) }, only(version));
      if (values.password && name === session.user.name) remember(name, values.password);
      return `Saved ${values.name}.`;
    },
  });
}

/** @param {string} name @returns {Promise<void>} */
async function deleteUser(name) {
  const route = path`users/${name}`;
  const [{ version }, connections, permissions, shovels, upstreams] = await Promise.all([
    read(route), get(path`connections/username/${name}`, { columns: 'name' }), get(`${route}/permissions`),
    get('link-definitions/shovel'), get('link-definitions/federation-upstream')]);
  const listed = (links) => {
    const own = links.filter((l) => l.user === name);
    return own.length > 0 && `${count(own.length)}: ${own.slice(0, 12).map((l) => `${l.name} in ${l.vhost}`).join(', ')}`;
  };
  confirmRemoval({
    subject: `user ${name}`, route, version,
    hits: {
      'Connections that close': count(connections.length), 'Permissions that go': count(permissions.length),
      'Shovels that stop': listed(shovels), 'Upstreams whose links stop': listed(upstreams),
    },
    warning: 'A link runs with the permissions of the user who set it, and stops until another sets it again.',
  });
}

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', style: 'name', cell: (u) => u.name },
  { label: 'Tags', style: 'name', cell: (u) => u.tags.map((tag) => badge(tag, tag === 'administrator' ? 'info' : '')) },
  { label: 'Password', cell: (u) => muted(u.password_hash ? 'set' : 'none') },
  { label: 'Limits', cell: (u) => describeLimits(u.limits) },
  {
    label: '', style: 'tools',
    cell: (u) => [
      rowButton('Edit', u.name, () => editUser(u.name)),
      rowButton('Limits', `of ${u.name}`, () => editLimits(u.name, path`user-limits/${u.name}`, ['connections', 'channels'], u.limits)),
      rowButton('Delete', u.name, () => deleteUser(u.name)),
    ],
  },
];

/** @type {import('../core/router.js').Page} */
export const users = {
  title: 'Users',
  tag: 'administrator',
  icon: 'M8 8a4 4 0 1 0 8 0 4 4 0 0 0-8 0M4 21c0-4 4-6 8-6s8 2 8 6',
  load: () => Promise.all([get('users'), get('permissions'), get('topic-permissions')]),
  render: ([accounts, inVHosts, onTopics]) => [
    heading('Users', plural(accounts.length, 'user'), button('Add user', () => editUser(), 'primary')),
    card('Accounts', table(columns, accounts, { key: (u) => u.name, empty: 'No users.' })),
    permissionsCard(vhostPermissions, inVHosts, accounts.map((u) => u.name)),
    permissionsCard(topicPermissions, onTopics, accounts.map((u) => u.name)),
  ],
};

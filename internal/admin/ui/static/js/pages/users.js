// Users and their permissions.
import { get, path, send, vhostNames } from '../core/api.js';
import { plural } from '../core/format.js';
import { remember, session } from '../core/session.js';
import { badge, button, card, code, heading, muted, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, row, select } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @typedef {{name: string, tags: string[], password_hash: string, hashing_algorithm: string}} User */
/** @typedef {{user: string, vhost: string, configure: string, write: string, read: string}} Permission */

const rights = ['Configure', 'Write', 'Read'];

/** @param {User} [user] The one to change. @returns {void} */
function editUser(user) {
  formDialog({
    title: user ? 'Edit user' : 'Add user', action: 'Save',
    content: [
      field('Name', 'name', { value: user?.name, readonly: Boolean(user), required: true }),
      field('Password', 'password', { type: 'password', autocomplete: 'new-password', required: !user, placeholder: user && 'Empty keeps the present one' }),
      field('Tags, with commas between', 'tags', { value: user?.tags.join(', '), placeholder: 'management, policymaker, monitoring, administrator' }),
    ],
    submit: async ({ name, password, tags }) => {
      const secret = password ? { password } : { password_hash: user.password_hash, hashing_algorithm: user.hashing_algorithm };
      await send('PUT', path`users/${name}`, { ...secret, tags: tags.split(',').map((tag) => tag.trim()).filter(Boolean) });
      if (password && name === session.user.name) remember(name, password);
      return `Saved ${name}.`;
    },
  });
}

/** @param {string[]} names The users to choose from. @param {Permission} [present] @returns {Promise<void>} */
async function editPermission(names, present) {
  formDialog({
    title: 'Set permissions', action: 'Save',
    content: [
      row(select('User', 'user', names), select('Virtual host', 'vhost', present ? [present.vhost] : await vhostNames())),
      rights.map((right) => field(`${right} (a regular expression)`, right.toLowerCase(), { value: present?.[right.toLowerCase()] ?? '.*' })),
    ],
    submit: async ({ user, vhost, ...patterns }) => {
      await send('PUT', path`permissions/${vhost}/${user}`, patterns);
      return `Saved the permissions of ${user} in ${vhost}.`;
    },
  });
}

/** @param {User} user @returns {void} */
const deleteUser = ({ name }) => confirmRemoval({ subject: `user ${name}`, warning: "The user's connections are closed.", route: path`users/${name}` });

/** @param {Permission} permission @returns {void} */
const revoke = ({ user, vhost }) => confirmRemoval({
  action: 'Revoke', subject: `the access of ${user} to ${vhost}`, warning: 'The user can no longer connect to it.', route: path`permissions/${vhost}/${user}`,
});

/** @type {import('../widgets/table.js').Column[]} */
const userColumns = [
  { label: 'Name', style: 'name', cell: (u) => u.name },
  { label: 'Tags', cell: (u) => u.tags.map((tag) => badge(tag, tag === 'administrator' ? 'info' : '')) },
  { label: 'Password', cell: (u) => muted(u.password_hash ? 'set' : 'none') },
  { label: '', style: 'tools', cell: (u) => [rowButton('Edit', u.name, () => editUser(u)), rowButton('Delete', u.name, () => deleteUser(u))] },
];

/** @type {import('../widgets/table.js').Column[]} */
const permissionColumns = [
  { label: 'User', style: 'name', cell: (p) => p.user },
  { label: 'Vhost', style: 'name', cell: (p) => p.vhost },
  ...rights.map((label) => ({ label, style: 'name', cell: (p) => (p[label.toLowerCase()] ? code(p[label.toLowerCase()]) : muted('nothing')) })),
  { label: '', style: 'tools', cell: (p) => [rowButton('Edit', `${p.user} in ${p.vhost}`, () => editPermission([p.user], p)), rowButton('Revoke', `${p.user} in ${p.vhost}`, () => revoke(p))] },
];

/** @type {import('../core/router.js').Page} */
export const users = {
  title: 'Users',
  tag: 'administrator',
  icon: 'M8 8a4 4 0 1 0 8 0 4 4 0 0 0-8 0M4 21c0-4 4-6 8-6s8 2 8 6',
  load: () => Promise.all([get('users'), get('permissions')]),
  render: ([accounts, permissions]) => [
    heading('Users', plural(accounts.length, 'user'), button('Add user', () => editUser(), 'primary')),
    card('Accounts', table(userColumns, accounts, { key: (u) => u.name, empty: 'No users.' })),
    card('Permissions', table(permissionColumns, permissions, { key: (p) => [p.user, p.vhost], empty: 'No permissions.' }),
      button('Set permissions', () => editPermission(accounts.map((u) => u.name)))),
  ],
};

// Virtual hosts.
import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { href } from '../core/router.js';
import { badge, button, heading, muted, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, select } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @typedef {{name: string, description?: string, tags?: string[], default_queue_type?: string}} VHost */

/** @param {VHost} [vhost] The one to change. @returns {void} */
function edit(vhost) {
  formDialog({
    title: vhost ? 'Edit virtual host' : 'Add virtual host', action: 'Save',
    content: [
      field('Name', 'name', { value: vhost?.name, readonly: Boolean(vhost), required: true }),
      field('Description', 'description', { value: vhost?.description }),
      select('Default queue type', 'type', [['', "The node's default"], 'classic', 'quorum', 'stream'], vhost?.default_queue_type),
    ],
    submit: async ({ name, description, type }) => {
      await send('PUT', path`vhosts/${name}`, { description, tags: vhost?.tags, default_queue_type: type || undefined });
      return `Saved ${name}.`;
    },
  });
}

/** @param {VHost} vhost @returns {void} */
const remove = ({ name }) => confirmRemoval({
  subject: `virtual host ${name}`, warning: 'Its queues, messages, exchanges and policies are removed for good.', route: path`vhosts/${name}`,
});

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', style: 'name', cell: (v) => h('a', { href: href('queues', { vhost: v.name }) }, v.name) },
  { label: 'Description', style: 'name', cell: (v) => muted(v.description) },
  { label: 'Default queue type', cell: (v) => ['classic', 'quorum', 'stream'].includes(v.default_queue_type) && badge(v.default_queue_type) },
  { label: 'Ready', style: 'number', cell: (v) => count(v.messages_ready) },
  { label: 'Unacked', style: 'number', cell: (v) => count(v.messages_unacknowledged) },
  { label: '', style: 'tools', cell: (v) => [rowButton('Edit', v.name, () => edit(v)), rowButton('Delete', v.name, () => remove(v))] },
];

/** @type {import('../core/router.js').Page} */
export const vhosts = {
  title: 'Virtual hosts',
  tag: 'administrator',
  icon: 'M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5',
  load: () => get('vhosts'),
  render: (all) => [
    heading('Virtual hosts', plural(all.length, 'virtual host'), button('Add virtual host', () => edit(), 'primary')),
    h('section.card', {}, table(columns, all, { key: (v) => v.name, empty: 'No virtual hosts.' })),
  ],
};

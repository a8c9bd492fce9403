// Virtual hosts.
import { get, only, path, read, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { href } from '../core/router.js';
import { describeLimits, editLimits } from '../parts/limits.js';
import { badge, button, heading, muted, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, select } from '../widgets/fields.js';
import { table } from '../widgets/table.js';

/** @param {string} [name] That of the one to change. @returns {Promise<void>} */
async function edit(name) {
  const { value: present, version } = name ? await read(path`vhosts/${name}`) : {};
  const description = field('Description', 'description', { value: present?.description });
  const unedited = description.control.value; // The field has dropped any line breaks.
  formDialog({
    title: present ? 'Edit virtual host' : 'Add virtual host', action: 'Save',
    content: [
      field('Name', 'name', { value: name, readonly: Boolean(present), required: true }),
      description,
      select('Default queue type', 'type', [['', "The node's default"], 'classic', 'quorum', 'stream'], present?.inherits_queue_type ? '' : present?.default_queue_type),
    ],
    submit: async (values) => {
      await send('PUT', path`vhosts/${name ?? values.name}`, {
        description: values.description === unedited ? present?.description : values.description, tags: present?.tags, default_queue_type: values.type || undefined,
      }, only(version));
      return `Saved ${values.name}.`;
    },
  });
}

/** @param {string} name @returns {Promise<void>} */
async function remove(name) {
  const route = path`vhosts/${name}`;
  const [{ value: { object_totals: totals }, version }, queues, policies, shovels] = await Promise.all([
    read(route), get(path`queues/${name}`, { page: 1, page_size: 1, columns: 'name', sum: 'messages' }), get(path`policies/${name}`), get(path`link-definitions/shovel/${name}`)]);
  confirmRemoval({
    subject: `virtual host ${name}`, route, version,
    hits: {
      Queues: count(totals.queues),
      Messages: `${count(queues.sum)}${queues.unsummed_count ? `, and those of ${plural(queues.unsummed_count, 'queue')} that no node serves` : ''}`,
      Exchanges: count(totals.exchanges), Policies: count(policies.length), Shovels: count(shovels.length), 'Connections that close': count(totals.connections),
    },
    warning: 'All of that is removed for good.',
  });
}

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'Name', style: 'name', cell: (v) => [h('a', { href: href('queues', { vhost: v.name }) }, v.name), ' ', v.protected_from_deletion && badge('protected', 'info')] },
  { label: 'Description', style: 'name', cell: (v) => muted(v.description) },
  { label: 'Default queue type', cell: (v) => (v.inherits_queue_type ? muted("the node's") : badge(v.default_queue_type)) },
  { label: 'Limits', cell: (v) => describeLimits(v.limits) },
  { label: 'Queues', style: 'number', cell: (v) => count(v.object_totals.queues) },
  { label: 'Messages', style: 'number', cell: (v) => [Object.values(v.cluster_state).includes('nodedown') && muted('at least '), count(v.messages)] },
  {
    label: '', style: 'tools',
    cell: (v) => [
      rowButton('Edit', v.name, () => edit(v.name)),
      rowButton('Limits', `of ${v.name}`, () => editLimits(v.name, path`vhost-limits/${v.name}`, ['connections', 'queues'], v.limits)),
      !v.protected_from_deletion && rowButton('Delete', v.name, () => remove(v.name)),
    ],
  },
];

/** @type {import('../core/router.js').Page} */
export const vhosts = {
  title: 'Virtual hosts',
  tag: 'administrator',
  icon: 'M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5',
  async load() {
    const [all, limits] = await Promise.all([get('vhosts'), get('vhost-limits')]);
    return all.map((v) => ({ ...v, limits: limits.find(({ vhost }) => vhost === v.name)?.value }));
  },
  render: (all) => [
    heading('Virtual hosts', plural(all.length, 'virtual host'), button('Add virtual host', () => edit(), 'primary')),
    h('section.card', {}, table(columns, all, { key: (v) => v.name, empty: 'No virtual hosts.' })),
  ],
};

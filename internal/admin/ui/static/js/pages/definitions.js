// Exporting and importing definitions. Files pass through as bytes, so only the node reads them.
import { path, request, vhostNames } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count } from '../core/format.js';
import { banner, button, card, download, facts, heading } from '../widgets/basics.js';
import { formDialog } from '../widgets/dialog.js';
import { field, select } from '../widgets/fields.js';

/** @param {string} [vhost] @returns {string} */
const routeOf = (vhost) => (vhost ? path`definitions/${vhost}` : 'definitions');

/** @param {string[]} vhosts @returns {void} */
const exportDefinitions = (vhosts) => formDialog({
  title: 'Export definitions', action: 'Export',
  content: select('Of', 'vhost', [['', 'The whole cluster, with users and password hashes'], ...vhosts]),
  submit: async ({ vhost }) => {
    const name = `definitions-${new Date().toLocaleDateString('sv')}.json`;
    download(name, await (await request('GET', routeOf(vhost))).blob());
    return `Exported ${name}.`;
  },
});

/** @param {{file: File, vhost: string}} values @returns {Promise<import('../core/dom.js').Content>} */
async function summarise({ file, vhost }) {
  if (!file.name) return false;
  let sections;
  try {
    sections = Object.entries(JSON.parse(await file.text())).filter(([, list]) => Array.isArray(list) && list.length > 0);
  } catch {
    return h('p', {}, `${bytes(file.size)}, which this page cannot count. The node reads it, or says why not.`);
  }
  const replaced = sections.map(([name]) => name).filter((name) => !['queues', 'exchanges', 'bindings'].includes(name));
  return [
    facts(Object.fromEntries(sections.map(([name, list]) => [name.replaceAll('_', ' '), count(list.length)]))),
    replaced.length > 0 && banner(`Its ${replaced.join(', ').replaceAll('_', ' ')} replace those of the same names${vhost ? ` in ${vhost}` : ''}.`, 'warn'),
  ];
}

/** @param {string[]} vhosts @returns {void} */
const importDefinitions = (vhosts) => formDialog({
  title: 'Import definitions', action: 'Import',
  content: [field('File', 'file', { type: 'file', required: true }), select('Into', 'vhost', [['', 'The virtual hosts that it names'], ...vhosts])],
  preview: summarise,
  submit: async ({ file, vhost }) => {
    await request('POST', routeOf(vhost), file);
    return `Imported ${file.name}.`;
  },
});

/** @type {import('../core/router.js').Page} */
export const definitions = {
  title: 'Definitions',
  tag: 'administrator',
  icon: 'M6 3h8l4 4v14H6zM14 3v4h4M9 13h6M9 17h6',
  still: true,
  load: vhostNames,
  render: (vhosts) => [
    heading('Definitions', "Everything that is declared, in RabbitMQ's format. Messages are not part of it."),
    h('div.columns', {},
      card('Export', h('p.note', {}, 'Saves the virtual hosts, users, permissions, policies, parameters, exchanges, queues and bindings as one file.'),
        button('Export…', () => exportDefinitions(vhosts), 'primary')),
      card('Import', h('p.note', {}, 'Adds all that a file has, or nothing. It deletes nothing, and leaves existing queues and exchanges as they are.'),
        button('Import…', () => importDefinitions(vhosts)))),
  ],
};

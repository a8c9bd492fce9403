// Who has changed or deleted what lately.
import { time } from '../core/format.js';
import { badge, code, heading, muted, nodeLink } from '../widgets/basics.js';
import { listing, loadListing } from '../widgets/listing.js';

/** @param {string} escaped A request's path. @returns {string} */
function readable(escaped) {
  try {
    return escaped.replace('/api/', '').split('/').map(decodeURIComponent).join(' › ');
  } catch {
    return escaped; // A name in it is not UTF-8, or has been cut.
  }
}

/** @type {import('../widgets/table.js').Column[]} */
const columns = [
  { label: 'When', cell: (e) => time(e.timestamp) },
  { label: 'User', cell: (e) => e.user },
  { label: 'Action', cell: (e) => badge(e.action, /^(DELETE|deleted|purged)/.test(e.action) ? 'warn' : '') },
  { label: 'Object', style: 'address', cell: (e) => code(e.through === 'api' ? readable(e.name) : e.name) },
  { label: 'Vhost', cell: (e) => muted(e.vhost) },
  { label: 'From', style: 'address', cell: (e) => muted(e.client) },
  { label: 'Node', cell: (e) => nodeLink(e.node) },
];

/** @type {import('../core/router.js').Page} */
export const audit = {
  title: 'Audit',
  tag: 'administrator',
  icon: 'M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0',
  load: (view) => loadListing('audit', view, { sort: '', name_in: 'name,user,action,vhost,client' }),
  render: (data, view) => [
    heading('Audit', "The latest changes through the API, and deletions and purges by clients, since each node started. The nodes' logs have them all."),
    listing('events', columns, data, view),
  ],
};

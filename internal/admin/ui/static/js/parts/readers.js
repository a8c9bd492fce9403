// A stream's readers, and the positions that it stores.
import { path } from '../core/api.js';
import { count } from '../core/format.js';
import { badge, card, nodeLink, rowButton } from '../widgets/basics.js';
import { confirmRemoval } from '../widgets/dialog.js';
import { table } from '../widgets/table.js';

/** @param {object} stream @returns {HTMLElement} */
export function readersCard({ vhost, name, may, reader_details: readers }) {
  const forget = (reader) => confirmRemoval({
    action: 'Remove', subject: `the position of ${reader.name}`, route: path`streams/${vhost}/${name}/readers/${reader.name}`,
    hits: { Stream: name, 'Virtual host': vhost, Offset: count(reader.offset), 'Messages ahead of it': count(reader.lag) },
    warning: 'That reader next starts where its own arguments say, and may miss or repeat messages.',
  });
  const columns = [
    { label: 'Name', style: 'name', cell: (r) => r.name },
    { label: 'Kind', cell: (r) => (r.stored ? badge('stored position') : badge('reading', 'good')) },
    { label: 'Node', cell: (r) => nodeLink(r.node) },
    { label: 'Offset', style: 'number', cell: (r) => count(r.offset) },
    { label: 'Lag', style: 'number', cell: (r) => count(r.lag) },
    may.read && { label: '', style: 'tools', cell: (r) => r.stored && rowButton('Forget', r.name, () => forget(r)) },
  ];
  return card('Readers', table(columns, readers.toSorted((a, b) => b.lag - a.lag).slice(0, 200), { key: (r) => [r.name, r.stored, r.node], empty: 'No readers.' }));
}

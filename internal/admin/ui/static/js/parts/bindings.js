// The bindings of a queue or an exchange.
import { path, send } from '../core/api.js';
import { count } from '../core/format.js';
import { button, card, code, link, muted, pairs, rowButton } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, hint, row, select } from '../widgets/fields.js';
import { settingsEditor } from '../widgets/settings.js';
import { table } from '../widgets/table.js';
import { bindingArguments } from './known-keys.js';

/** @typedef {{vhost: string, source: string, destination: string, destination_type: 'queue' | 'exchange', routing_key: string, arguments: object, properties_key: string}} Binding */

const mostShown = 200;

/** @param {Partial<Binding>} b @returns {string} */
const routeOf = (b) => path`bindings/${b.vhost}/e/${b.source}/${b.destination_type[0]}/${b.destination}`;

/** @param {Partial<Binding>} known @returns {void} */
function bind(known) {
  const settings = settingsEditor('Arguments', bindingArguments);
  formDialog({
    title: 'Add a binding', action: 'Bind',
    content: [
      hint(`In virtual host ${known.vhost}.`),
      field('From exchange', 'source', { value: known.source, required: true }),
      row(select('To', 'destination_type', ['queue', 'exchange']), field('Named', 'destination', { value: known.destination, required: true })),
      field('Routing key', 'routing_key'),
      settings.element,
    ],
    submit: async (values) => {
      await send('POST', routeOf({ ...known, ...values }), { routing_key: values.routing_key, arguments: settings.read() });
      return `Bound ${values.destination} to ${values.source}.`;
    },
  });
}

/** @param {Binding} b @returns {void} */
const unbind = (b) => confirmRemoval({
  action: 'Remove', subject: `the binding from ${b.source} to ${b.destination}`,
  hits: { 'Virtual host': b.vhost, Exchange: b.source, 'Routing key': code(b.routing_key || '(empty)'), Arguments: pairs(b.arguments), [b.destination_type === 'queue' ? 'To queue' : 'To exchange']: b.destination },
  warning: 'Messages will no longer be routed by it.', route: routeOf(b) + path`/${b.properties_key}`,
});

/** @param {string} title @param {Binding[]} bindings @param {Partial<Binding>} [known] What a new one starts with, if the user may change them. @returns {HTMLElement} */
export function bindingsCard(title, bindings, known) {
  const columns = [
    { label: 'From', style: 'name', cell: (b) => link('exchange', b.vhost, b.source) },
    { label: 'Routing key', style: 'name', cell: (b) => [code(b.routing_key), ' ', pairs(b.arguments)] },
    { label: 'To', style: 'name', cell: (b) => [link(b.destination_type, b.vhost, b.destination), b.destination_type === 'exchange' && muted(' exchange')] },
    known && { label: '', style: 'tools', cell: (b) => b.source && rowButton('Unbind', `${b.destination} from ${b.source} by ${b.routing_key}`, () => unbind(b)) },
  ];
  const key = (b) => [b.source, b.destination_type, b.destination, b.properties_key];
  const sorted = bindings.toSorted((a, b) => a.source.localeCompare(b.source) || a.routing_key.localeCompare(b.routing_key));
  return card(title, table(columns, sorted.slice(0, mostShown), { key, empty: 'No bindings.' }),
    bindings.length > mostShown && muted(`The first ${mostShown} of ${count(bindings.length)}`),
    known && button('Add binding', () => bind(known)));
}

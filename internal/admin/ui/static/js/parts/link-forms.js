// The forms that add and delete a shovel or an upstream.
import { get, only, path, read, send, vhostNames } from '../core/api.js';
import { count } from '../core/format.js';
import { parseObject } from '../core/json.js';
import { may } from '../core/session.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { checkbox, field, row, select, textArea } from '../widgets/fields.js';

const ackModes = ['on-confirm', 'on-publish', 'no-ack'];

/** A URI may hold a password, so it is typed as one. @param {string} label @param {string} name @param {string} placeholder @returns {HTMLElement} */
const uriField = (label, name, placeholder) => field(label, name, { type: 'password', autocomplete: 'new-password', placeholder, 'data-blame': name });

/** @param {Record<string, string>} values @returns {Record<string, string>} */
const filledIn = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value !== ''));

/**
 * @param {{noun: string, component: string, example: string, fields: import('../core/dom.js').Content, defaults?: (vhost: string) => object}} kind
 * Its fields are named after the definition's keys.
 * @returns {Promise<void>}
 */
async function add({ noun, component, example, fields, defaults }) {
  formDialog({
    title: `Add ${noun}`, action: 'Save',
    content: [
      row(field('Name', 'name', { required: true }), select('Virtual host', 'vhost', await vhostNames()), select('Ack mode', 'ack-mode', ackModes)),
      fields,
      textArea('Other keys (JSON)', 'others', '', { rows: 2, placeholder: example }),
    ],
    submit: async ({ vhost, name, others, ...keys }) => {
      await send('PUT', path`parameters/${component}/${vhost}/${name}`, { value: { ...defaults?.(vhost), ...filledIn(keys), ...parseObject('Other keys', others) } }, only());
      return `Saved ${name} in ${vhost}.`;
    },
  });
}

/** @param {string} label @param {string} prefix @returns {import('../core/dom.js').Content} */
const shovelEnd = (label, prefix) => [
  uriField(`${label} URI`, `${prefix}-uri`, 'Empty for this virtual host, or amqp://user:password@host/vhost'),
  row([['queue', 'queue'], ['exchange', 'exchange'], ['key', 'exchange-key']].map(([noun, key]) => field(`${label} ${noun}`, `${prefix}-${key}`, { 'data-blame': `${prefix}-${key}` }))),
];

/** @returns {Promise<void>} */
export const addShovel = () => add({
  noun: 'shovel', component: 'shovel', example: '{"src-delete-after": "queue-length"}',
  fields: [shovelEnd('Source', 'src'), shovelEnd('Destination', 'dest')],
  // A bare amqp:// would lead to the virtual host /, as it does in RabbitMQ.
  defaults: (vhost) => ({ 'src-uri': `amqp:///${encodeURIComponent(vhost)}`, 'dest-uri': `amqp:///${encodeURIComponent(vhost)}` }),
});

/** @returns {Promise<void>} */
export const addUpstream = () => add({
  noun: 'upstream', component: 'federation-upstream', example: '{"max-hops": 2, "expires": 3600000}',
  fields: [
    uriField('URI', 'uri', 'amqp://user:password@host/vhost'),
    row(field('Exchange', 'exchange', { placeholder: 'The same name as here' }), field('Queue', 'queue', { placeholder: 'The same name as here' })),
  ],
});

/** @returns {HTMLElement} */
const discardChoice = () => {
  const box = checkbox('Delete those queues too, whatever they hold', 'discard');
  box.control.value = 'true';
  return box;
};

/** @param {{vhost: string, name: string}} shovel @returns {Promise<void>} */
export async function deleteShovel({ vhost, name }) {
  const route = path`parameters/shovel/${vhost}/${name}`;
  const [{ value: { value: definition }, version }, state] = await Promise.all([read(route), get(path`shovels/vhost/${vhost}/${name}`)]);
  const exchange = definition['src-exchange'];
  confirmRemoval({
    subject: `shovel ${name}`, route, version,
    hits: {
      'Virtual host': vhost,
      From: definition['src-queue'] ?? `exchange ${exchange}`,
      To: definition['dest-queue'] ?? (definition['dest-exchange'] && `exchange ${definition['dest-exchange']}`),
      State: state.state,
      'In flight': state.node ? count(state.pending) : 'unknown',
      'Waiting at the source': Number.isFinite(state.source_messages) ? count(state.source_messages) : 'unknown from here',
    },
    warning: exchange === undefined
      ? 'It stops. What it has not moved, or has in flight, stays in its source queue.'
      : 'It stops, and what is published from now on is not gathered for it. The queue in which it gathers is deleted if it is empty, and otherwise stays.',
    fields: exchange !== undefined && discardChoice(),
  });
}

/** @param {{vhost: string, name: string}} upstream @returns {Promise<void>} */
export async function deleteUpstream({ vhost, name }) {
  const route = path`parameters/federation-upstream/${vhost}/${name}`;
  const [{ version }, all] = await Promise.all([read(route), may('monitoring') && get(path`federation-links/${vhost}`)]);
  const links = all && all.filter((l) => l.upstream === name);
  confirmRemoval({
    subject: `upstream ${name}`, route, version,
    hits: {
      'Virtual host': vhost,
      'Links that stop': links ? [count(links.length), links.length > 0 && `: ${links.slice(0, 12).map((l) => l.name).join(', ')}`] : 'unknown without the monitoring tag',
      'In flight': links && count(links.reduce((sum, l) => sum + l.pending, 0)),
    },
    warning: 'What is published upstream from now on is not gathered for them. The queues in which exchange links gather there are deleted if they are empty, and otherwise stay.',
    fields: discardChoice(),
  });
}

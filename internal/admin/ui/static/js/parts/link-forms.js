// The forms that add a shovel or an upstream.
import { path, send, vhostNames } from '../core/api.js';
import { formDialog } from '../widgets/dialog.js';
import { field, parseObject, row, select, textArea } from '../widgets/fields.js';

const ackModes = ['on-confirm', 'on-publish', 'no-ack'];

/** A URI may hold a password, so it is typed as one. @param {string} label @param {string} name @param {string} placeholder @returns {HTMLElement} */
const uriField = (label, name, placeholder) => field(label, name, { type: 'password', autocomplete: 'new-password', placeholder });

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
      await send('PUT', path`parameters/${component}/${vhost}/${name}`, { value: { ...defaults?.(vhost), ...filledIn(keys), ...parseObject('Other keys', others) } });
      return `Saved ${name}.`;
    },
  });
}

/** @param {string} label @param {string} prefix @returns {import('../core/dom.js').Content} */
const shovelEnd = (label, prefix) => [
  uriField(`${label} URI`, `${prefix}-uri`, 'Empty for this virtual host, or amqp://user:password@host/vhost'),
  row(field(`${label} queue`, `${prefix}-queue`), field(`${label} exchange`, `${prefix}-exchange`), field(`${label} key`, `${prefix}-exchange-key`)),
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

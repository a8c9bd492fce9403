// Publishing a message.
import { path, send } from '../core/api.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, parseObject, row, textArea } from '../widgets/fields.js';

/** @param {string} vhost @param {string} exchange @param {string} [queue] Fixes the routing key. @returns {void} */
export function publish(vhost, exchange, queue) {
  formDialog({
    title: `Publish to ${queue ?? exchange}`, action: 'Publish',
    content: [
      !queue && field('Routing key', 'routing_key'),
      textArea('Payload', 'payload', '', { rows: 7 }),
      textArea('Properties (JSON)', 'properties', '', { rows: 3, placeholder: '{"content_type": "text/plain", "headers": {"x-delay": 5000}}' }),
      row(checkbox('Persistent', 'persistent', true), checkbox('The payload is base64', 'base64')),
    ],
    submit: async (values) => {
      const { routed } = await send('POST', path`exchanges/${vhost}/${exchange}/publish`, {
        routing_key: queue ?? values.routing_key,
        payload: values.payload,
        payload_encoding: values.base64 ? 'base64' : 'string',
        properties: { delivery_mode: values.persistent ? 2 : 1, ...parseObject('Properties', values.properties) },
      });
      if (!routed) throw new Error('The message was published, but routed to no queue.');
      return 'Published.';
    },
  });
}

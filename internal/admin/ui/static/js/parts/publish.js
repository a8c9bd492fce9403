// Publishing a message.
import { path, send } from '../core/api.js';
import { formDialog } from '../widgets/dialog.js';
import { checkbox, field, hint, row, textArea } from '../widgets/fields.js';
import { propertiesEditor } from './headers.js';

/** @param {string} vhost @param {string} exchange @param {string} [queue] Fixes the routing key. @returns {void} */
export function publish(vhost, exchange, queue) {
  const editor = propertiesEditor();
  formDialog({
    title: `Publish to ${queue ?? exchange}`, action: 'Publish', style: 'wide',
    content: [
      hint(`In virtual host ${vhost}.`),
      !queue && field('Routing key', 'routing_key', { 'data-blame': 'routing_key' }),
      textArea('Payload', 'payload', '', { rows: 6 }),
      row(checkbox('Persistent', 'persistent', true), checkbox('The payload is base64', 'base64')),
      editor.element,
    ],
    submit: async (values) => {
      const { properties, header_types: types } = editor.read();
      const { routed } = await send('POST', path`exchanges/${vhost}/${exchange}/publish`, {
        routing_key: queue ?? values.routing_key,
        payload: values.payload,
        payload_encoding: values.base64 ? 'base64' : 'string',
        properties: { delivery_mode: values.persistent ? 2 : 1, ...properties },
        header_types: types,
      });
      if (!routed) throw new Error('The message was published, but routed to no queue.');
      return 'Published.';
    },
  });
}

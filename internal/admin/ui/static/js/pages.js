// Every page, by its name in the address, in the order of the navigation.
// To add one, write a Page (see core/router.js) in pages/ and list it here.
import { audit } from './pages/audit.js';
import { channel } from './pages/channel.js';
import { channels } from './pages/channels.js';
import { connection } from './pages/connection.js';
import { connections } from './pages/connections.js';
import { definitions } from './pages/definitions.js';
import { exchange } from './pages/exchange.js';
import { exchanges } from './pages/exchanges.js';
import { links } from './pages/links.js';
import { messages } from './pages/messages.js';
import { node } from './pages/node.js';
import { overview } from './pages/overview.js';
import { policies } from './pages/policies.js';
import { queue } from './pages/queue.js';
import { queues } from './pages/queues.js';
import { users } from './pages/users.js';
import { vhosts } from './pages/vhosts.js';

/** @type {Record<string, import('./core/router.js').Page>} */
export const pages = {
  overview, node, queues, queue, messages, exchanges, exchange, connections, connection, channels, channel, links, policies, users, vhosts, definitions, audit,
};

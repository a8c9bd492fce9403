// The arguments and policy keys that forms offer by name.

/** @typedef {import('../widgets/settings.js').Setting} Setting */

/** An operator policy may set these. @type {Setting[]} */
const limits = [
  ['max-length', 'Maximum length', 'count'],
  ['max-length-bytes', 'Maximum size', 'bytes'],
  ['overflow', 'When it is full', ['drop-head', 'reject-publish', 'reject-publish-dlx']],
  ['message-ttl', 'Time to live of messages', 'millis'],
  ['expires', 'Delete the queue when unused for', 'millis'],
  ['delivery-limit', 'Delivery limit', 'count'],
  ['keep-acked', 'Keep history for', 'age'],
  ['keep-acked-bytes', 'Keep history up to', 'bytes'],
];

/** These are both a policy's keys and, after "x-", a queue's arguments. @type {Setting[]} */
const shared = [
  ...limits,
  ['dead-letter-exchange', 'Dead-letter exchange', 'text'],
  ['dead-letter-routing-key', 'Dead-letter routing key', 'text'],
  ['dead-letter-strategy', 'Dead-letter strategy', ['at-most-once', 'at-least-once']],
  ['consumer-timeout', 'Consumer timeout', 'millis'],
  ['queue-leader-locator', 'Leader placement', ['client-local', 'balanced']],
  ['max-age', 'Stream retention', 'age'],
  ['stream-max-segment-size-bytes', 'Stream retention step', 'bytes'],
];

/** @type {Setting[]} */
const mirroring = [
  ['ha-mode', 'Mirrors', ['all', 'exactly', 'nodes']],
  ['ha-params', 'Number of copies', 'count'],
  ['ha-sync-mode', 'Mirror synchronisation', ['automatic', 'manual']],
  ['target-group-size', 'Members of a quorum queue', 'count'],
];

/** @type {Setting} */
const alternate = ['alternate-exchange', 'Alternate exchange', 'text'];

/** @type {Setting[]} */
export const operatorPolicyKeys = [...limits, ...mirroring];

/** @type {Setting[]} */
export const policyKeys = [
  ...shared, ...mirroring, alternate,
  ['federation-upstream', 'Federate from upstream', 'text'],
  ['federation-upstream-set', 'Federate from a set of upstreams', 'text'],
];

/** @type {Setting[]} */
export const queueArguments = [
  ...shared,
  ['max-priority', 'Highest priority', 'count'],
  ['single-active-consumer', 'Single active consumer', 'flag'],
  ['quorum-initial-group-size', 'Members of a quorum queue', 'count'],
  ['delayed-retry-min', 'First wait before a retry', 'millis'],
  ['delayed-retry-max', 'Longest wait before a retry', 'millis'],
  ['group-header', 'Order by the key in header', 'text'],
  ['group-by', 'Order by', ['header', 'group-id']],
  ['group-concurrency', 'Messages of one key at once', 'count'],
  ['message-deduplication', 'Deduplicate', 'flag'],
  ['cache-ttl', 'Remember duplicates for', 'millis'],
].map(([key, label, kind]) => [`x-${key}`, label, kind]);

/** @type {Setting[]} */
export const exchangeArguments = [
  alternate,
  ['x-delayed-type', 'Routing after the delay', ['direct', 'topic', 'fanout', 'headers']],
  ['hash-header', 'Hash the header', 'text'],
  ['x-cache-size', 'Keys to remember', 'count'],
  ['x-cache-ttl', 'Remember keys for', 'millis'],
];

/** @type {Setting[]} */
export const bindingArguments = [['x-match', 'Headers to match', ['all', 'any', 'all-with-x', 'any-with-x']]];

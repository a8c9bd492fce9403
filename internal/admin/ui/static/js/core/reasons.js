// Puts the API's refusals in plain words. The API keeps RabbitMQ's, as scripts match them.

/** @type {Record<string, string>} */
const terms = {
  vhost_not_found: 'There is no such virtual host.',
  vhost_or_user_not_found: 'There is no such virtual host or user.',
  queue_not_found: 'There is no such queue.',
  exchange_not_found: 'There is no such exchange.',
  no_such_user: 'There is no such user.',
  not_json: 'That is not JSON.',
  'Not Found': 'It does not exist, or no longer does.',
  'Access refused.': 'Your permissions do not allow that.',
};

/** @param {string} atom @returns {string} */
const words = (atom) => atom.replaceAll('_', ' ');

/** @param {string} reason @returns {string} */
export function plainReason(reason) {
  if (Object.hasOwn(terms, reason)) return terms[reason];
  const plain = reason.replace(/^Validation failed\s*/, '').trim()
    .replace(/<<"(.*?)">>/g, '$1')
    .replace(/\[?\{([a-z_]+),([^{}]*)\}\]?/g, (_, problem, details) => `${words(problem)}: ${details.replaceAll('"', '').replaceAll(',', ', ')}`)
    .replace(/: ([a-z]+(?:_[a-z]+)+)$/, (_, problem) => `: ${words(problem)}`)
    .replace(/\blongstr\b/g, 'text')
    .replace(/\binvalid arg\b/, 'invalid argument');
  return plain.replace(/^[a-z]+ /, (first) => first[0].toUpperCase() + first.slice(1));
}

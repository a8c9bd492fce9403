// Calls the management API.
import { authorization } from './session.js';

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

/** A refusal by the server. */
export class APIError extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @param {string} name @returns {string} */
function segment(name) {
  // Browsers resolve these even when escaped, which would address some other object.
  if (name === '.' || name === '..') throw new Error(`A browser cannot address the name "${name}". Use the command line.`);
  return encodeURIComponent(name);
}

/** Tags a template whose values are names. @param {TemplateStringsArray} parts @param {...string} names @returns {string} */
export const path = (parts, ...names) => String.raw(parts, ...names.map(segment));

/** Leaves out empty values. @param {Query} query @returns {string} */
export function queryString(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined && value !== '')));
  return text && `?${text}`;
}

/** @param {string} method @param {string} route @param {object} [body] @param {Record<string, string>} [headers] @returns {Promise<object>} */
export async function send(method, route, body, headers = {}) {
  const response = await fetch(`api/${route}`, {
    method,
    credentials: 'omit',
    headers: { Authorization: authorization() ?? '', 'X-Requested-With': 'Warren', 'Content-Type': 'application/json', ...headers },
    body: JSON.stringify(body),
    signal: method === 'GET' ? AbortSignal.timeout(30_000) : undefined,
  }).catch(() => {
    throw new Error('The node does not answer.');
  });
  const isJSON = response.headers.get('Content-Type')?.includes('json');
  const text = await response.text();
  const answer = isJSON && text ? JSON.parse(text) : {};
  if (!response.ok) throw new APIError(response.status, answer.reason ?? `HTTP status ${response.status}`);
  return answer;
}

/** @param {string} route @param {Query} query @returns {Promise<object>} */
export const get = (route, query = {}) => send('GET', route + queryString(query));

/** @returns {Promise<string[]>} */
export const vhostNames = async () => (await get('vhosts', { columns: 'name' })).map((vhost) => vhost.name);

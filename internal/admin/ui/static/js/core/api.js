// Calls the management API.
import { parse, parseExactly } from './json.js';
import { plainReason } from './reasons.js';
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

/** How far the node's clock is ahead of the browser's, in milliseconds. */
let clockLead = 0;

/** The time on the node, which its samples go by. @returns {number} */
export const nodeTime = () => Date.now() + clockLead;

/** Fails unless the answer is a success. @param {string} method @param {string} route @param {string | Blob} [body] @param {Record<string, string>} [headers] @returns {Promise<Response>} */
export async function request(method, route, body, headers = {}) {
  const response = await fetch(`api/${route}`, {
    method,
    body,
    credentials: 'omit',
    headers: { Authorization: authorization() ?? '', 'X-Requested-With': 'Warren', 'Content-Type': 'application/json', ...headers },
    signal: method === 'GET' ? AbortSignal.timeout(30_000) : undefined,
  }).catch(() => {
    throw new Error('The node does not answer.');
  });
  const lead = Date.parse(response.headers.get('Date')) - Date.now();
  clockLead = Math.abs(lead) > 3000 ? lead : 0; // The header has whole seconds.
  if (response.ok) return response;
  const { reason } = await response.json().catch(() => ({}));
  throw new APIError(response.status, plainReason(reason ?? `HTTP status ${response.status}`));
}

/** @param {string} method @param {string} route @param {object} [body] @param {Record<string, string>} [headers] @returns {Promise<object>} */
export async function send(method, route, body, headers) {
  const response = await request(method, route, JSON.stringify(body), headers);
  return parse(await response.text() || '{}');
}

/** @param {string} route @param {Query} query @returns {Promise<object>} */
export const get = (route, query = {}) => send('GET', route + queryString(query));

/** Gets an object in order to change it. @param {string} route @param {Query} query @returns {Promise<{value: object, version: string}>} */
export async function read(route, query = {}) {
  const response = await request('GET', route + queryString(query));
  return { value: parseExactly(await response.text()), version: response.headers.get('ETag') };
}

/** The headers that make a change hit only the version that was read or, with none, only create. @param {string} [version] @returns {Record<string, string>} */
export const only = (version) => (version ? { 'If-Match': version } : { 'If-None-Match': '*' });

/** @returns {Promise<string[]>} */
export const vhostNames = async () => (await get('vhosts', { columns: 'name' })).map((vhost) => vhost.name);

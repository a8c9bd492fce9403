// Turns figures into text. A figure that is not known is a dash.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 2 });

/** @param {number} [n] @returns {string} */
export const count = (n) => (Number.isFinite(n) ? whole.format(n) : '–');

/** @param {number} n @returns {string} */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} noun @returns {string} */
export const plural = (n, noun) => `${count(n)} ${n === 1 ? noun : `${noun.replace(/(?<=[^aeo])y$/, 'ie')}s`}`;

/** @param {number} [n] @returns {string} */
export const rate = (n) => (Number.isFinite(n) ? `${n > 0 && n < 10 ? n.toFixed(1) : count(n)}/s` : '–');

/** @param {number} [n] @returns {string} */
export function bytes(n) {
  if (!Number.isFinite(n)) return '–';
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} [seconds] @returns {string} */
export function duration(seconds) {
  if (!Number.isFinite(seconds)) return '–';
  const s = Math.round(seconds);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

/** In local time, as year-month-day. @param {number} [millis] @returns {string} */
export const time = (millis) => (millis ? new Date(millis).toLocaleString('sv') : '–');

/** @param {object} [value] @returns {string} */
export const json = (value = {}) => JSON.stringify(value, null, 2);

/** Reads one of the API's message rates. A queue that is down has none. @param {{message_stats?: object, state?: string}} owner @param {string} name @returns {number | undefined} */
export const rateOf = (owner, name) => (owner.state === 'down' ? undefined : owner.message_stats?.[`${name}_details`]?.rate ?? 0);

/** @param {boolean} holds @returns {string} */
export const yesNo = (holds) => (holds ? 'yes' : 'no');

/** @type {Record<string, string>} */
const exitWords = { maxlen: 'over the length limit', delivery_limit: 'over the delivery limit' };

/** Why a message left its queue. @param {string} reason @returns {string} */
export const exitReason = (reason) => (Object.hasOwn(exitWords, reason) ? exitWords[reason] : reason.replaceAll('_', ' '));

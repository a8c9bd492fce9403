// Reads JSON without rounding its numbers. One that a double would change keeps its digits, which JSON.stringify writes back.

/** For showing: only a whole number beyond 2^53 is kept as digits. @param {string} text @returns {object} */
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? keepLarge : undefined);

/** @param {string} _ @param {unknown} value @param {{source: string}} context @returns {unknown} */
function keepLarge(_, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
}

/** For what is written back: 1.0 stays a double too. @param {string} text @returns {object} */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) => (typeof value === 'number' && String(value) !== context.source ? JSON.rawJSON(context.source) : value));

/** Reads a field that holds a JSON object, or nothing. @param {string} label @param {string} text @returns {object} */
export function parseObject(label, text) {
  let value;
  try {
    value = parseExactly(text.trim() || '{}');
  } catch (error) {
    throw new Error(`${label}: ${error.message}`);
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value) || JSON.isRawJSON(value)) throw new Error(`${label}: expected a JSON object, in braces.`);
  return value;
}

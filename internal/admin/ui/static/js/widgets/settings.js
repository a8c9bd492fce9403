// Edits a table of arguments, or a policy's definition: known keys by name and in units, and the rest as JSON.
import { h } from '../core/dom.js';
import { json } from '../core/format.js';
import { parseObject } from '../core/json.js';
import { button } from './basics.js';
import { field, group, options, removableRow, select, textArea } from './fields.js';

/** @typedef {'count' | 'millis' | 'bytes' | 'age' | 'text' | 'flag' | string[]} Kind A list is a choice among texts. */
/** @typedef {[key: string, label: string, kind: Kind]} Setting */
/** @typedef {{element: HTMLElement, read: () => unknown}} Control */

/** Each unit's name, and what it multiplies by or is written as. @type {Record<string, [string, string][]>} */
const units = {
  count: [['1', '']],
  millis: [['1', 'ms'], ['1000', 'seconds'], ['60000', 'minutes'], ['3600000', 'hours'], ['86400000', 'days']],
  bytes: [['1', 'bytes'], ['1024', 'KiB'], ['1048576', 'MiB'], ['1073741824', 'GiB']],
  age: [['s', 'seconds'], ['m', 'minutes'], ['h', 'hours'], ['D', 'days'], ['M', 'months'], ['Y', 'years']],
};

/** Reports whether a field of that kind can hold a value exactly. @param {Kind} kind @param {unknown} value @returns {boolean} */
function holds(kind, value) {
  if (Array.isArray(kind)) return kind.includes(value);
  if (kind === 'flag') return typeof value === 'boolean';
  if (kind === 'text') return typeof value === 'string' && !/[\r\n]/.test(value);
  return kind === 'age' ? typeof value === 'string' && /^\d+[YMDhms]$/.test(value) : /^-?\d+$/.test(JSON.stringify(value));
}

/** @param {Kind} kind @param {unknown} [value] @returns {[amount: string, unit: string]} In the largest unit that leaves no fraction. */
function split(kind, value) {
  if (value === undefined) return ['', { millis: '1000', bytes: '1048576', age: 'D' }[kind] ?? '1'];
  if (kind === 'age') return [value.slice(0, -1), value.at(-1)];
  const whole = BigInt(JSON.stringify(value));
  const [unit] = units[kind].findLast(([size]) => size === '1' || whole !== 0n && whole % BigInt(size) === 0n);
  return [String(whole / BigInt(unit)), unit];
}

/** @param {Setting} setting @param {unknown} [value] @returns {Control} */
function amountControl([key, label, kind], value) {
  const [amount, unit] = split(kind, value);
  const number = field(label, '', { value: amount, required: true, inputmode: 'numeric', pattern: '\\s*-?\\d+\\s*', title: 'A whole number', 'data-blame': key });
  const chosen = h('select', { 'aria-label': `Unit of ${label}` }, options(units[kind], unit));
  const read = () => {
    const typed = number.control.value.trim();
    if (!/^-?\d+$/.test(typed)) throw new Error(`${label} needs a whole number.`);
    return kind === 'age' ? typed + chosen.value : JSON.rawJSON(String(BigInt(typed) * BigInt(chosen.value)));
  };
  return { element: removableRow(label, number, kind !== 'count' && chosen), read };
}

/** @param {Setting} setting @param {unknown} [value] @returns {Control} */
function controlFor(setting, value) {
  const [key, label, kind] = setting;
  if (Object.hasOwn(units, kind)) return amountControl(setting, value);
  const choices = kind === 'flag' ? [['true', 'yes'], ['false', 'no']] : kind;
  const input = kind === 'text' ? field(label, '', { value, 'data-blame': key }) : select(label, '', choices, String(value));
  return { element: removableRow(label, input), read: () => (kind === 'flag' ? input.control.value === 'true' : input.control.value) };
}

/** @param {string} title @param {Setting[]} known @param {object} present @returns {{element: HTMLElement, read: () => object}} */
export function settingsEditor(title, known, present = {}) {
  /** @type {Map<string, Control>} */
  const controls = new Map();
  const rows = h('div.rows');
  /** @param {Setting} setting @param {unknown} [value] @returns {Control} */
  const add = (setting, value) => {
    if (!rows.contains(controls.get(setting[0])?.element)) {
      controls.set(setting[0], controlFor(setting, value));
      rows.append(controls.get(setting[0]).element);
    }
    return controls.get(setting[0]);
  };
  known.filter(([key, , kind]) => Object.hasOwn(present, key) && holds(kind, present[key])).forEach((setting) => add(setting, present[setting[0]]));

  const rest = Object.entries(present).filter(([key]) => !controls.has(key));
  const others = textArea('Other keys (JSON)', '', rest.length > 0 ? json(Object.fromEntries(rest)) : '', { rows: 2 });
  const choice = h('select', { 'aria-label': 'Setting to add' }, options(known.map(([key, label]) => [key, `${label} (${key})`])));
  const adder = button('Add setting', () => {
    add(known[choice.selectedIndex]).element.querySelector('input, select').focus();
    choice.form.dispatchEvent(new Event('input'));
  });
  const read = () => {
    const named = [...controls].filter(([, control]) => rows.contains(control.element)).map(([key, control]) => [key, control.read()]);
    const typed = parseObject('Other keys', others.control.value);
    const twice = named.find(([key]) => Object.hasOwn(typed, key));
    if (twice) throw new Error(`${twice[0]} is given twice: in its own field, and under Other keys.`);
    return { ...Object.fromEntries(named), ...typed };
  };
  return { element: group(title, rows, h('div.row.adder', {}, choice, adder), others), read };
}

// Edits a message's headers, each with its AMQP type, and its other properties.
import { h } from '../core/dom.js';
import { json } from '../core/format.js';
import { parseExactly, parseObject } from '../core/json.js';
import { button } from '../widgets/basics.js';
import { field, group, removableRow, select, textArea } from '../widgets/fields.js';

/** @typedef {{element: HTMLElement, read: () => {name: string, type: string, value: unknown}}} HeaderRow */

/** By the API's names. @type {[string, string][]} */
const types = [
  ['longstr', 'text'], ['long', 'int64'], ['signedint', 'int32'], ['short', 'int16'], ['byte', 'int8'], ['unsignedint', 'uint32'], ['unsignedshort', 'uint16'],
  ['unsignedbyte', 'uint8'], ['double', 'double'], ['float', 'float'], ['bool', 'boolean'], ['timestamp', 'timestamp'], ['binary', 'bytes'],
  ['table', 'table'], ['array', 'array'], ['void', 'null'],
];

/** @param {string} type @returns {string} */
export const typeLabel = (type) => types.find(([name]) => name === type)?.[1] ?? type;

/** @param {string} type @returns {boolean} */
const isText = (type) => type === 'longstr' || type === 'binary';

/** What has not been touched is given back as it came, since a field cannot hold a line break. @param {string} name @param {string} type @param {unknown} value @returns {HeaderRow} */
function headerRow(name = '', type = 'longstr', value = '') {
  const fields = [
    field('Header', '', { value: name, required: !name }),
    select('Type', '', types.some(([known]) => known === type) ? types : [...types, type], type),
    field(name ? `Value of ${name}` : 'Value', '', { value: isText(type) ? value : JSON.stringify(value) }),
  ];
  const typed = () => fields.map(({ control }) => control.value);
  const before = typed();
  const read = () => {
    const [newName, newType, text] = typed();
    const header = { name: newName === before[0] ? name : newName, type: newType, value };
    if (text === before[2] && isText(newType) === isText(type)) return header;
    try {
      return { ...header, value: isText(newType) ? text : parseExactly(newType === 'void' ? 'null' : text) };
    } catch {
      throw new Error(`The header ${newName} does not hold a value of type ${typeLabel(newType)}.`);
    }
  };
  return { element: removableRow(name || 'this header', fields), read };
}

/**
 * @param {object} [original] Properties as the API gives them. @param {Record<string, string>} [originalTypes]
 * @returns {{element: import('../core/dom.js').Content, read: () => {properties: object, header_types: Record<string, string>}}}
 */
export function propertiesEditor({ headers, ...others } = {}, originalTypes = {}) {
  const rows = Object.entries(headers ?? {}).map(([name, value]) => headerRow(name, originalTypes[name], value));
  const list = h('div.rows', {}, rows.map((row) => row.element));
  const add = () => {
    rows.push(headerRow());
    list.append(rows.at(-1).element);
    rows.at(-1).element.querySelector('input').focus();
  };
  const rest = textArea('Properties (JSON)', '', Object.keys(others).length > 0 ? json(others) : '', { rows: 3, placeholder: '{"content_type": "text/plain", "priority": 5}' });
  const read = () => {
    const properties = parseObject('Properties', rest.control.value);
    if ('headers' in properties) throw new Error('Properties: headers have fields of their own, above.');
    const given = rows.filter((row) => list.contains(row.element)).map((row) => row.read());
    const twice = given.find((header, index) => given.findIndex(({ name }) => name === header.name) < index);
    if (twice) throw new Error(`The header ${twice.name} is given twice.`);
    if (headers || given.length > 0) properties.headers = Object.fromEntries(given.map(({ name, value }) => [name, value]));
    return { properties, header_types: Object.fromEntries(given.map(({ name, type }) => [name, type])) };
  };
  return { element: [group('Headers', list, h('div.row.adder', {}, button('Add header', add))), rest], read };
}

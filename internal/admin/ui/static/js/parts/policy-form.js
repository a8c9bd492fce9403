// Adding, editing and deleting a policy, each with what it would match and cost.
import { get, only, path, read, send, vhostNames } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { banner, code, muted } from '../widgets/basics.js';
import { confirmRemoval, formDialog } from '../widgets/dialog.js';
import { field, hint, row, select } from '../widgets/fields.js';
import { settingsEditor } from '../widgets/settings.js';

/** @typedef {import('../core/dom.js').Content} Content */
/** @typedef {{route: string, title: string, noun: string, tag: string, targets: string[], keys: import('../widgets/settings.js').Setting[]}} Kind */

const mostNamed = 12;

/** @param {object} preview @param {object} definition @returns {Content} */
function warnings({ overflow, expiring, unmirrored, unknown, objects, queues }, definition) {
  const named = (key) => objects.filter((o) => o[key] > 0).slice(0, 3).map((o) => o.name).join(', ');
  const fate = objects.every((o) => !o.overflow || o.dead_letters) ? 'dead-lettered' : 'dropped';
  return [
    overflow > 0 && banner(`${plural(overflow, 'message')} will be ${fate} at once, from ${named('overflow')}.`, 'bad'),
    expiring > 0 && banner(`${plural(expiring, 'message')} will be deleted with their queues unless those are used: ${named('expiring')}.`, 'bad'),
    unmirrored > 0 && banner(`${plural(unmirrored, 'queue')} will no longer be mirrored: ${named('unmirrored')}.`, 'bad'),
    unknown > 0 && banner(`The effect on ${plural(unknown, 'queue')} that no node serves is unknown.`, 'warn'),
    queues > 0 && 'message-ttl' in definition && hint('The time to live applies to the messages that arrive from now on.'),
  ];
}

/** @param {object} preview @param {string} name @returns {Content} */
function matches({ queues, exchanges, released, objects }, name) {
  const named = objects.slice(0, mostNamed).map((o) => {
    const change = o.after === name ? o.before && o.before !== name && ` (from ${o.before})` : ` (to ${o.after || 'no policy'})`;
    return [code(o.name), muted(change), ' '];
  });
  const more = queues + exchanges + released - named.length;
  return h('p', {}, `It will apply to ${plural(queues, 'queue')} and ${plural(exchanges, 'exchange')}`, released > 0 && `, and no longer to ${count(released)}`, '. ',
    named, more > 0 && muted(`and ${count(more)} more`));
}

/** @param {Kind} kind @param {{vhost: string, name: string}} [listed] The one to change. @returns {Promise<void>} */
export async function editPolicy(kind, listed) {
  const { value: present, version } = listed ? await read(path`${kind.route}/${listed.vhost}/${listed.name}`) : {};
  const settings = settingsEditor('Definition', kind.keys, present?.definition);
  const policyOf = ({ pattern, target, priority }) => {
    if (!/^-?\d+$/.test(priority.trim())) throw new Error('The priority is a whole number.');
    return { pattern, 'apply-to': target, priority: JSON.rawJSON(String(BigInt(priority))), definition: settings.read() };
  };
  const needsPattern = present?.pattern !== ''; // One that was stored blank may stay so.
  formDialog({
    title: `${present ? 'Edit' : 'Add'} ${kind.noun}`, action: 'Save', style: 'wide',
    content: [
      row(field('Name', 'name', { value: present?.name, readonly: Boolean(present), required: true }), select('Virtual host', 'vhost', present ? [present.vhost] : await vhostNames())),
      field('Pattern (a regular expression)', 'pattern', { value: present?.pattern, required: needsPattern, placeholder: '^orders\\. or, for every name, .*', 'data-blame': 'pattern' }),
      row(select('Applies to', 'target', [...new Set([...kind.targets, present?.['apply-to'] ?? 'queues'])], present?.['apply-to']),
        field('Priority', 'priority', { inputmode: 'numeric', value: JSON.stringify(present?.priority ?? 0), 'data-blame': 'priority' })),
      settings.element,
    ],
    preview: async (values) => {
      const policy = policyOf(values);
      if (!values.name || (needsPattern && !policy.pattern) || Object.keys(policy.definition).length === 0) return hint('With a name, a pattern and a setting, this shows what it will match.');
      const preview = await get(path`${kind.route}/${values.vhost}/${values.name}/preview`, { policy: JSON.stringify(policy) });
      return [matches(preview, values.name), warnings(preview, policy.definition)];
    },
    submit: async (values) => {
      await send('PUT', path`${kind.route}/${values.vhost}/${values.name}`, policyOf(values), only(version));
      return `Saved ${values.name} in ${values.vhost}.`;
    },
  });
}

/** @param {Kind} kind @param {{vhost: string, name: string}} policy @returns {Promise<void>} */
export async function deletePolicy(kind, { vhost, name }) {
  const route = path`${kind.route}/${vhost}/${name}`;
  const [{ version }, preview] = await Promise.all([read(route), get(`${route}/preview`)]);
  confirmRemoval({
    subject: `${kind.noun} ${name}`, route, version,
    hits: { 'Virtual host': vhost, 'Applies to': [`${count(preview.released)} now. `, preview.objects.slice(0, mostNamed).map((o) => [code(o.name), o.after && muted(` (then ${o.after})`), ' '])] },
    warning: [h('p', {}, 'They lose its settings, and take those of the next policy that matches.'), warnings(preview, {})],
  });
}

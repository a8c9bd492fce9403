// Line charts. A stretch of which nothing is known stays empty.
import { nodeTime } from '../core/api.js';
import { h, svg } from '../core/dom.js';
import { compact, duration } from '../core/format.js';
import { card } from './basics.js';

/** @typedef {{at: number, values: Record<string, number>}} Sample */
/** @typedef {Sample[][]} Stretches Runs of samples, oldest first. No line joins one run to the next. */

const keptMillis = 10 * 60_000;
const shortestMillis = 20_000;
/** Samples that are further apart than this were not taken by one visit. */
const gapMillis = 5000;
const side = 100;

/** @type {Map<string, Stretches>} */
const seen = new Map();

/** Adds a sample to what this tab has seen of a subject, and returns that. @param {string} subject @param {Record<string, number>} values By series. @returns {Stretches} */
export function record(subject, values) {
  const at = nodeTime();
  const stretches = (seen.get(subject) ?? []).map((run) => run.filter((sample) => at - sample.at <= keptMillis)).filter((run) => run.length > 0);
  if (stretches.length === 0 || at - stretches.at(-1).at(-1).at > gapMillis) stretches.push([]);
  stretches.at(-1).push({ at, values });
  seen.set(subject, stretches);
  for (const [other, runs] of seen) {
    if (at - runs.at(-1).at(-1).at > keptMillis) seen.delete(other);
  }
  return stretches;
}

/** Fills the gaps in what the tab has seen with the node's coarser history. @param {Stretches} stretches @param {Sample[]} past @param {number} since @param {number} stepMillis The history's. @returns {Stretches} */
export function withPast(stretches, past, since, stepMillis) {
  const wasSeen = ({ at }) => stretches.some((run) => run[0].at <= at && at <= run.at(-1).at);
  const all = [...past.filter((sample) => !wasSeen(sample)), ...stretches.flat()];
  const joined = [];
  for (const sample of all.filter(({ at }) => at >= since).toSorted((a, b) => a.at - b.at)) {
    if (joined.length === 0 || sample.at - joined.at(-1).at(-1).at > stepMillis + gapMillis) joined.push([]);
    joined.at(-1).push(sample);
  }
  return joined;
}

/** The least top of an axis that holds peak in four round steps. @param {number} peak @returns {number} */
function axisTop(peak) {
  const step = Math.max(peak * 1.05 / 4, 1);
  const power = 10 ** Math.floor(Math.log10(step));
  return 4 * power * [1, 2, 3, 5, 10].find((multiple) => multiple * power >= step);
}

/** @param {number[][]} points @param {number} index @returns {SVGElement} */
const line = (points, index) => svg('g', { class: `series${index}` },
  index === 0 && svg('polygon', { points: [[points[0][0], side], ...points, [points.at(-1)[0], side]].join(' ') }),
  svg('polyline', { class: points.length === 1 && 'alone', points: [...points, points.at(-1)].join(' ') }));

/** @param {string} title @param {Stretches} stretches @param {(n: number) => string} format @param {import('../core/dom.js').Content} [tools] @returns {HTMLElement} */
export function chart(title, stretches, format, tools) {
  const samples = stretches.flat();
  const latest = samples.at(-1);
  const names = Object.keys(latest.values);
  const span = Math.max(latest.at - samples[0].at, shortestMillis);
  const top = axisTop(Math.max(...samples.flatMap((sample) => Object.values(sample.values))));
  const points = (run, name) => run.map(({ at, values }) => [side * (1 - (latest.at - at) / span), side * (1 - values[name] / top)]);
  const levels = [0, 1, 2, 3, 4].map((step) => step / 4);
  return card(title, [
    h('dl.legend', {}, names.map((name, index) => h(`div.series${index}`, {}, h('dt', {}, name), h('dd', {}, format(latest.values[name]))))),
    h('div.chart', { 'aria-hidden': 'true' },
      h('div.levels', {}, levels.map((level) => h('span', {}, compact(top * (1 - level))))),
      svg('svg', { viewBox: `0 0 ${side} ${side}`, preserveAspectRatio: 'none' },
        levels.map((level) => svg('line', { x2: side, y1: side * level, y2: side * level })),
        names.map((name, index) => stretches.map((run) => line(points(run, name), index)))),
      h('div.times', {}, [1, 0.5].map((share) => h('span', {}, `${duration(span * share / 1000)} ago`)), h('span', {}, 'now'))),
  ], tools);
}

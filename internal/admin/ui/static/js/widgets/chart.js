// Line charts of figures that the page has seen. The server keeps no history.
import { h, svg } from '../core/dom.js';
import { compact, duration } from '../core/format.js';
import { card } from './basics.js';

/** @typedef {{at: number, values: Record<string, number>}} Sample */

const keptMillis = 10 * 60_000;
const shortestMillis = 20_000;
const side = 100;

/** @type {Map<string, Sample[]>} */
const histories = new Map();

/** Adds a sample, and returns the history. @param {string} subject @param {Record<string, number>} values By series. @returns {Sample[]} */
export function record(subject, values) {
  const at = Date.now();
  histories.set(subject, [...histories.get(subject) ?? [], { at, values }].filter((sample) => at - sample.at <= keptMillis));
  for (const [other, samples] of histories) {
    if (at - samples.at(-1).at > keptMillis) histories.delete(other);
  }
  return histories.get(subject);
}

/** The least top of an axis that holds peak in four round steps. @param {number} peak @returns {number} */
function axisTop(peak) {
  const step = Math.max(peak * 1.05 / 4, 1);
  const power = 10 ** Math.floor(Math.log10(step));
  return 4 * power * [1, 2, 3, 5, 10].find((multiple) => multiple * power >= step);
}

/** @param {number[][]} points @param {number} index @returns {SVGElement} */
const line = (points, index) => svg('g', { class: `series${index}` },
  index === 0 && svg('polygon', { points: [[points[0][0], side], ...points, [side, side]].join(' ') }),
  svg('polyline', { points: [...points, points.at(-1)].join(' ') }));

/** @param {string} title @param {Sample[]} samples @param {(n: number) => string} format @returns {HTMLElement} */
export function chart(title, samples, format) {
  const latest = samples.at(-1);
  const names = Object.keys(latest.values);
  const span = Math.max(latest.at - samples[0].at, shortestMillis);
  const top = axisTop(Math.max(...samples.flatMap((sample) => Object.values(sample.values))));
  const points = (name) => samples.map(({ at, values }) => [side * (1 - (latest.at - at) / span), side * (1 - values[name] / top)]);
  const levels = [0, 1, 2, 3, 4].map((step) => step / 4);
  return card(title, [
    h('dl.legend', {}, names.map((name, index) => h(`div.series${index}`, {}, h('dt', {}, name), h('dd', {}, format(latest.values[name]))))),
    h('div.chart', { 'aria-hidden': 'true' },
      h('div.levels', {}, levels.map((level) => h('span', {}, compact(top * (1 - level))))),
      svg('svg', { viewBox: `0 0 ${side} ${side}`, preserveAspectRatio: 'none' },
        levels.map((level) => svg('line', { x2: side, y1: side * level, y2: side * level })),
        names.map((name, index) => line(points(name), index))),
      h('div.times', {}, [1, 0.5].map((share) => h('span', {}, `${duration(span * share / 1000)} ago`)), h('span', {}, 'now'))),
  ]);
}

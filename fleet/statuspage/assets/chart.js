// Draws a fleet's history, and the shares of a whole.

import {duration, h, words} from './dom.js';

const [TIME, QUEUED, PENDING, IDLE, BUSY] = [0, 1, 2, 3, 4];
const SIZE = 1000;

// Runners are stacked, with the busy ones at the bottom. The queue is a line.
const layers = [
  ['pending', (p) => p[BUSY] + p[IDLE], (p) => p[BUSY] + p[IDLE] + p[PENDING]],
  ['idle', (p) => p[BUSY], (p) => p[BUSY] + p[IDLE]],
  ['busy', () => 0, (p) => p[BUSY]],
];

// ceiling rounds up to a number whose half is whole, for the middle grid line.
function ceiling(peak) {
  const unit = 2 * 10 ** Math.max(0, Math.floor(Math.log10(Math.max(peak, 1) / 2)));
  return Math.max(2, Math.ceil(peak / unit) * unit);
}

// runs splits points where samples are missing.
function runs(points, step) {
  const all = [];
  points.forEach((p, i) => {
    if (i === 0 || p[TIME] - points[i - 1][TIME] > 2 * step) all.push([]);
    all.at(-1).push(p);
  });
  return all;
}

const describe = (p) => `${p[QUEUED]} queued, ${p[PENDING]} pending, ${p[IDLE]} idle, ${p[BUSY]} busy`;

export function historyChart(history, fleetId, now, detailed) {
  const step = history.stepSeconds;
  const end = Date.parse(now) / 1000;
  const points = (history.fleets.find((f) => f.id === fleetId)?.points ?? []).filter((p) => p[TIME] > end - history.spanSeconds);
  if (!points.length) return h('figure.chart', h('p.empty', 'No counts yet.'));

  const span = Math.max(end - points[0][TIME], 15 * step);
  const top = ceiling(Math.max(...points.map((p) => Math.max(p[QUEUED], p[PENDING] + p[IDLE] + p[BUSY]))));
  const x = (time) => Math.min(SIZE, Math.round(SIZE * (1 - (end - time) / span)));
  const y = (count) => Math.round(SIZE * (1 - count / top));
  const edge = (run, value) => [
    ...run.map((p) => `${x(p[TIME])} ${y(value(p))}`),
    `${x(run.at(-1)[TIME] + 2 * step)} ${y(value(run.at(-1)))}`,
  ];
  const path = (outline) => runs(points, step).map((run) => 'M' + outline(run).join('L')).join('');

  return h('figure.chart',
    h('div.scale', h('span', top), h('span', top / 2), h('span', 0)),
    h('svg', {viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `History; lately ${describe(points.at(-1))}`},
      [0, SIZE / 2, SIZE].map((at) => h('line', {x1: 0, x2: SIZE, y1: at, y2: at})),
      layers.map(([name, low, high]) => h('path.area', {'data-series': name, d: path((run) => [...edge(run, high), ...edge(run, low).reverse()])})),
      h('path.line', {'data-series': 'queued', d: path((run) => edge(run, (p) => p[QUEUED]))}),
      detailed && points.map((p) => h('rect.hover', {x: x(p[TIME]), width: SIZE * step / span, height: SIZE},
        h('title', `${new Date(p[TIME] * 1000).toLocaleTimeString()}: ${describe(p)}`)))),
    h('figcaption', h('span', `${duration(span * 1000)} ago`), h('span', 'now')));
}

// shareBar takes a list of [series, amount].
export function shareBar(shares) {
  const total = shares.reduce((sum, [, amount]) => sum + amount, 0) || 1;
  const label = shares.map(([name, amount]) => `${words(name)} ${Math.round(100 * amount / total)}%`).join(', ');
  let at = 0;
  return h('svg.shares', {viewBox: '0 0 100 1', preserveAspectRatio: 'none', role: 'img', 'aria-label': label},
    shares.filter(([, amount]) => amount > 0).map(([name, amount]) => {
      const x = at;
      at += 100 * amount / total;
      return h('rect', {'data-series': name, x, width: at - x, height: 1}, h('title', words(name)));
    }));
}

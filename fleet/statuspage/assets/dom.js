// Builds and updates the document. Strings only ever become text nodes and
// attribute values, so nothing that a cloud or a user wrote is read as markup.

const svgTags = new Set(['svg', 'path', 'rect', 'line', 'circle', 'title']);
const shown = (child) => child !== undefined && child !== null && child !== false && child !== '';

// h('p.note', {title: 't'}, child, [children]) makes an element. The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) node.setAttribute('class', classes.join(' '));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (shown(value)) node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(Infinity).filter(shown));
  return node;
}

// render changes only what differs, so that focus, selection, scrolling and open
// details survive a refresh.
export function render(parent, ...children) {
  patchChildren(parent, h('div', children));
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(key));
  let have = parent.firstChild;
  for (const want of wanted) {
    while (have && key(have) && key(have) !== key(want) && !keys.has(key(have))) have = remove(have);
    if (have?.nodeName === want.nodeName && key(have) === key(want)) {
      patch(have, want);
      have = have.nextSibling;
    } else {
      parent.insertBefore(want, have);
    }
  }
  while (have) have = remove(have);
}

const key = (node) => node.dataset?.key;

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function patch(have, want) {
  if (have.nodeType === Node.TEXT_NODE) {
    if (have.data !== want.data) have.data = want.data;
    return;
  }
  for (const name of have.getAttributeNames()) {
    if (name !== 'open' && !want.hasAttribute(name)) have.removeAttribute(name);
  }
  for (const {name, value} of want.attributes) {
    if (have.getAttribute(name) !== value) have.setAttribute(name, value);
  }
  patchChildren(have, want);
}

export const link = (params, ...children) => h('a', {href: '#' + new URLSearchParams(params)}, children);
export const words = (name) => String(name ?? '').replaceAll('_', ' ');
export const badge = (name, tone) => h('span.badge', {'data-tone': tone}, words(name));
export const panel = (title, ...children) => h('section.panel', {'data-key': title}, h('h2', title), children);
export const consoleOf = (failure) => failure.console && h('details', h('summary', 'Console'), h('pre', failure.console));
export const tile = (label, value, series) => h('div.tile', {'data-series': series}, h('span', label), h('strong', value));

// table takes rows of {key, cells}. On a phone each cell shows its column's name.
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return h('p.empty', whenEmpty);
  return h('table',
    h('thead', h('tr', columns.map((name) => h('th', {scope: 'col'}, name)))),
    h('tbody', rows.map((row) => h('tr', {'data-key': row.key},
      row.cells.map((cell, i) => h('td', {'data-label': columns[i]}, cell))))));
}

export function facts(pairs) {
  return h('dl.facts', pairs.filter(([, value]) => shown(value)).map(([name, value]) => h('div', h('dt', name), h('dd', value))));
}

export function duration(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${+(s / 3600).toFixed(1)} h` : `${Math.round(s / 86400)} days`;
}

// age measures by the manager's clock, which the browser's may not match.
export const age = (time, now) => duration(Date.parse(now) - Date.parse(time));
export const ago = (time, now) => time && h('time', {datetime: time, title: new Date(time).toLocaleString()}, age(time, now), ' ago');

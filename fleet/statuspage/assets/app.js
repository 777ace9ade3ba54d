// Polls the manager, and shows the view that the URL's fragment names.

import {h, render} from './dom.js';
import {fleetList, fleetPage, troubled} from './fleets.js';
import {jobList, jobPage} from './jobs.js';

const POLL_MS = 2000;
const HIDDEN_POLL_MS = 60000; // Enough for the count in the tab's title.
const state = {range: '5m', filter: ''};
const byId = (id) => document.getElementById(id);
let timer;
let turn = 0;
let lastHeard;

async function get(route, params = {}) {
  // Not relative to the document's URL, since fetch refuses one with credentials in it.
  const url = new URL(`${route}?${new URLSearchParams(params)}`, location.origin + location.pathname);
  const reply = await fetch(url, {signal: AbortSignal.timeout(15000)});
  if (!reply.ok) throw new Error((await reply.text()).trim().slice(0, 300) || `status ${reply.status}`, {cause: reply.status});
  return reply.json();
}

function view(status, params) {
  if (params.has('fleet')) return fleetPage(status, state, get, params.get('fleet'), params.get('runner'));
  if (params.has('job')) return jobPage(status, get, params.get('job'));
  if (params.has('jobs')) return jobList(status, get);
  return fleetList(status, state, get);
}

function notFound(error) {
  if (error.cause !== 404) throw error;
  return h('p.empty', 'This manager has nothing at this address.');
}

const tab = (href, name, current) => h('a', {href, 'aria-current': current && 'page'}, name);
const notice = (tone, text) => h('p.notice', {'data-tone': tone}, text);

function showFrame(status, params) {
  const trouble = troubled(status);
  document.title = `${trouble ? `(${trouble}) ` : ''}${status.managerId} · Fleet Manager`;
  render(byId('manager'), [status.managerId, status.version].filter(Boolean).join(' · '));
  const inJobs = params.has('jobs') || params.has('job');
  render(byId('nav'), tab('#', 'Fleets', !inJobs), status.routes.includes('jobs') && tab('#jobs', 'Jobs', inJobs));
  render(byId('notices'),
    !status.running && notice('bad', 'The manager is not reconciling.'),
    status.dryRun && notice('info', 'Dry run: nothing is launched or deleted.'),
    status.notices?.map((text) => notice('warn', text)));
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const params = new URLSearchParams(location.hash.slice(1));
  try {
    const status = await get('status');
    const content = await view(status, params).catch(notFound);
    if (mine !== turn) return;
    showFrame(status, params);
    render(byId('view'), h('div.stack', {'data-key': '#' + params}, content));
    lastHeard = new Date();
    document.body.dataset.link = 'live';
  } catch (error) {
    if (mine !== turn) return;
    const shown = lastHeard ? ` This is how things stood at ${lastHeard.toLocaleTimeString()}.` : '';
    render(byId('notices'), notice('bad', `Cannot read from the manager (${error.message}).${shown} Trying again.`));
    document.body.dataset.link = 'lost';
  }
  timer = setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
}

document.addEventListener('click', ({target}) => {
  if (!target.dataset?.range) return;
  state.range = target.dataset.range;
  refresh();
});
document.addEventListener('input', ({target}) => {
  state.filter = target.value;
  clearTimeout(timer);
  timer = setTimeout(refresh, 100);
});
document.addEventListener('visibilitychange', refresh);
addEventListener('hashchange', () => refresh().then(() => scrollTo(0, 0)));
refresh();

// Shows the replays and discards that run on this instance, whoever began them, and waits for their ends.
import {write} from './api.js';
import {$, button, el, show} from './dom.js';
import {duration, number, time} from './format.js';
import {notify} from './notices.js';
import {refresh, state, watch, whileBusy} from './state.js';

const bars = new Map();
const reportedFailures = new Set();

export const runningWrites = () => state.overview?.jobs.filter(job => job.action !== 'read' && !job.endedAt) ?? [];

/** Resolves to the job once it has ended, or to null if the instance no longer knows it. */
export function ending(id) {
  const began = performance.now();
  const watching = new AbortController();
  return whileBusy(new Promise(resolve => {
    watch(({jobs}) => {
      const job = jobs.find(each => each.id === id);
      if (state.askedAt >= began && (!job || job.endedAt)) resolve(job ?? null);
    }, watching.signal);
    refresh();
  })).finally(() => watching.abort());
}

function describe({action, listener, selected, expected, perSecond, parked, stopped}) {
  const done = `${action === 'replay' ? 'Replaying' : 'Discarding'} in ${listener}: ${number(selected)}`
      + (expected == null ? '' : ` of ${number(expected)}`);
  if (stopped) return `${done}, stopping`;
  if (parked == null) return `${done}, waiting for its turn`;
  return perSecond && expected ? `${done}, ${number(perSecond)} a second, ${duration((expected - selected) / perSecond)} left` : done;
}

function newBar(id) {
  const stop = () => write('stop', {id}).then(refresh, failure => notify(`It may still run. ${failure.message}`, '.bad'));
  const [text, progress] = [el('span.grow'), el('progress')];
  const bar = {text, progress, element: el('div.notice.job', text, button('.writes', 'Stop', stop), progress)};
  $('jobs').append(bar.element);
  bars.set(id, bar);
  return bar;
}

export function showJobs() {
  for (const {id, action, listener, endedAt, error} of state.overview.jobs) {
    if (error && !reportedFailures.has(id)) {
      reportedFailures.add(id);
      notify(`The ${action} in ${listener} broke off at ${time(endedAt)}. ${error}`, '.warn');
    }
  }
  const running = runningWrites();
  for (const [id, bar] of bars) {
    if (!running.some(job => job.id === id)) {
      bar.element.remove();
      bars.delete(id);
    }
  }
  for (const job of running) {
    const bar = bars.get(job.id) ?? newBar(job.id);
    show(bar.text, describe(job));
    if (job.expected) bar.progress.value = job.selected / job.expected;
  }
}

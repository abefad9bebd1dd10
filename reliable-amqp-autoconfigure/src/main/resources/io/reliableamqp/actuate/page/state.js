// Polls the endpoint's overview, and tells whoever watches it.
import {ask} from './api.js';

const IDLE_MILLIS = 3000;
const BUSY_MILLIS = 700;

/** The last overview and when it was asked for, and why the last poll failed, if it did. */
export const state = {overview: null, askedAt: 0, failure: null};

const watchers = new Set();
let awaited = 0;
let timer;

export const isWell = () => !state.failure && !!state.overview?.brokers.every(broker => !broker.problem);

/** Calls the watcher now if there is an overview, and after each poll until the signal is aborted. */
export function watch(watcher, signal) {
  watchers.add(watcher);
  signal?.addEventListener('abort', () => watchers.delete(watcher));
  if (state.overview) watcher(state.overview);
}

/** Polls faster until the work has ended, so that its progress shows. */
export async function whileBusy(work) {
  awaited++;
  schedule();
  try {
    return await work;
  } finally {
    awaited--;
  }
}

function schedule() {
  clearTimeout(timer);
  const busy = awaited > 0 && !state.failure;
  timer = setTimeout(() => document.hidden && !awaited ? schedule() : refresh(), busy ? BUSY_MILLIS : IDLE_MILLIS);
}

export async function refresh() {
  clearTimeout(timer);
  const askedAt = performance.now();
  const news = await ask('').then(overview => ({overview, askedAt, failure: null}), failure => ({failure}));
  schedule();
  if (askedAt < state.askedAt) return;
  Object.assign(state, news);
  watchers.forEach(watcher => watcher(state.overview));
}

document.addEventListener('visibilitychange', () => document.hidden || state.overview && refresh());

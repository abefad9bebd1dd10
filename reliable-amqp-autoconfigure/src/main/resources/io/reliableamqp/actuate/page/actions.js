// What the buttons do. A target is {listener, selection, count, what}: exactly the messages that were on the screen.
import {stream, write} from './api.js';
import {confirmed} from './dialog.js';
import {button, el} from './dom.js';
import {duration, number, plural} from './format.js';
import {ending, runningWrites} from './jobs.js';
import {notify} from './notices.js';
import {refresh, state, whileBusy} from './state.js';

const PACES = [1, 10, 50, 100, 500, 1000];
const USUAL_PACE = 100;
const UNKNOWN = {
  replay: 'Load the list again before you repeat it: a repeated replay may duplicate messages.',
  discard: 'Load the list again to see what is left.',
};

/** The listeners for which this page has begun a replay or a discard that has not ended. */
const occupied = new Set();

const unknown = (action, why) => notify(`${why} The outcome is unknown. ${UNKNOWN[action] ?? ''}`, '.warn');

/** Resolves to the answer, or to null once the person has been told why there is none. */
export async function act(action, parameters) {
  try {
    return await write(action, parameters);
  } catch (failure) {
    if (failure.unanswered) unknown(action, 'No answer came.'); else notify(failure.message, '.bad');
    return null;
  }
}

export async function setPaused(listener, paused) {
  const answer = await act(paused ? 'pause' : 'resume', {listener});
  if (answer) notify(answer.message);
  refresh();
}

function isFree({listener}) {
  const busy = occupied.has(listener) || runningWrites().some(job => job.listener === listener);
  if (busy) notify(`Nothing was done: a replay or discard still runs in ${listener}. Wait for it, or stop it.`);
  return !busy;
}

async function remove(action, {listener, selection, count}, perSecond, afterwards) {
  occupied.add(listener);
  const answer = await act(action, {listener, selection, perSecond, background: true});
  const job = answer && await ending(answer.job);
  occupied.delete(listener);
  if (!answer) return;
  if (!job) {
    unknown(action, `The application no longer knows of this ${action}, and may have restarted.`);
  } else if (!job.error) {
    const done = `${action === 'replay' ? 'Replayed' : 'Discarded'} ${plural(job.count, 'message')}.`;
    if (job.count === count) notify(done);
    else if (job.stopped) notify(`Stopped. ${done}`);
    else notify(`${done} ${number(count - job.count)} had already left the queue.`, '.warn');
  }
  afterwards();
}

async function replay(target, afterwards) {
  if (!isFree(target)) return;
  const option = pace => new Option(`${number(pace)} a second (${duration(target.count / pace)})`, pace, false, pace === USUAL_PACE);
  const pace = el('select', PACES.map(option), new Option('As fast as possible', ''));
  const agreed = target.isOneMessage || await confirmed(`Replay ${target.what}?`, `Replay ${number(target.count)}`, '.primary',
      el('p.muted', 'They go to the back of the listener\'s queue. Messages parked since the list was loaded stay.'),
      el('label', 'Pace', pace));
  if (agreed) remove('replay', target, !target.isOneMessage && Number(pace.value) || undefined, afterwards);
}

async function discard(target, afterwards) {
  if (!isFree(target)) return;
  const saved = el('span.muted');
  const save = async () => {
    const agree = saved.closest('dialog').querySelector('.danger');
    agree.disabled = true;
    saved.textContent = 'Downloading…';
    saved.textContent = (await download(target)).text;
    agree.disabled = false;
  };
  const agreed = await confirmed(`Discard ${target.what}?`, `Discard ${number(target.count)} for good`, '.danger',
      el('p.muted', 'This cannot be undone. Messages parked since the list was loaded stay.'),
      state.overview.shows.payloads && el('p.bar', button('', 'Download first', save), saved));
  if (agreed) remove('discard', target, undefined, afterwards);
}

/** Saves a file with a line for each message, and resolves to what to say of it. */
async function download({listener, selection, count}) {
  try {
    const file = await (await whileBusy(stream('/download', {listener, selection}))).blob();
    const lines = await countLines(file);
    const address = URL.createObjectURL(file);
    Object.assign(el('a'), {href: address, download: `${listener}-dead-letters.jsonl`}).click();
    setTimeout(() => URL.revokeObjectURL(address), 60000);
    const text = `Downloaded ${plural(lines, 'message')}.`;
    return lines === count ? {text} : {text: `${text} ${number(count - lines)} had left the queue.`, tone: '.warn'};
  } catch (failure) {
    return {text: `Nothing was downloaded. ${failure.message}`, tone: '.bad'};
  }
}

async function countLines(file) {
  const reader = file.stream().getReader();
  let lines = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    for (let at = chunk.value.indexOf(10); at >= 0; at = chunk.value.indexOf(10, at + 1)) lines++;
  }
  return lines;
}

/** The suffix follows each verb, as in 'Replay all 12'. */
export function actionButtons(target, suffix, afterwards) {
  const save = async () => {
    notify('Downloading…');
    const {text, tone} = await download(target);
    notify(text, tone);
  };
  return el('span.bar.actions',
      button('.writes.primary', 'Replay' + suffix, () => replay(target, afterwards)),
      state.overview.shows.payloads && button('', 'Download', save),
      button('.writes.danger', 'Discard' + suffix, () => discard(target, afterwards)));
}

// Fills a part of the page from a scan of a dead-letter queue, and shows the scan's progress or failure meanwhile.
import {scan} from './api.js';
import {button, el, fill} from './dom.js';
import {number} from './format.js';
import {isWell, watch, whileBusy} from './state.js';

/**
 * Returns the element, and 'load(path, parameters, render)'. A later load replaces one that still runs. With
 * 'reusesAnswer', asking the same again needs no scan.
 */
export function loader(listener, signal, {reusesAnswer = false} = {}) {
  const [text, progress, content] = [el('span', ''), el('progress'), el('div')];
  const waiting = Object.assign(el('p.reading', text, progress), {hidden: true});
  let running = null;
  let retry = null;
  let mayRetry = true;
  let last = {};

  async function load(path, parameters, render) {
    running?.abort();
    const own = running = new AbortController();
    retry = null;
    text.textContent = 'Reading the queue…';
    progress.removeAttribute('value');
    waiting.hidden = false;
    content.inert = true;
    const question = JSON.stringify([path, parameters]);
    const [answer, failure] = reusesAnswer && question === last.question
        ? [last.answer]
        : await whileBusy(scan(path, {listener, ...parameters}, own.signal)).then(result => [result], error => [null, error]);
    if (own.signal.aborted) return;
    running = null;
    waiting.hidden = true;
    content.inert = false;
    if (answer) {
      mayRetry = true;
      last = {question, answer};
      render(answer, content);
    } else {
      retry = () => load(path, parameters, render);
      fill(content, el('p.banner.bad.bar', el('span.grow', failure.message), button('', 'Try again', retry)));
    }
  }

  signal.addEventListener('abort', () => running?.abort());
  watch(({jobs}) => {
    const reads = jobs.filter(job => job.listener === listener && job.action === 'read');
    const {parked, unread} = reads.find(job => job.parked != null) ?? {};
    if (running && reads.length) {
      text.textContent = parked == null
          ? 'Waiting for another reader of this queue…'
          : `Reading the queue: ${number(parked - unread)} of ${number(parked)}`;
      if (parked) progress.value = 1 - unread / parked;
    }
    // Each scan counts as a delivery, so a failed one is repeated only once for each recovery.
    if (!isWell()) {
      mayRetry = true;
    } else if (retry && mayRetry) {
      mayRetry = false;
      retry();
    }
  }, signal);
  return {element: el('div.loaded', waiting, content), load};
}

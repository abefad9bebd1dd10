// What became of an action. Good news fades, and the rest stays until it is dismissed.
import {$, button, el} from './dom.js';

const FADE_MILLIS = 10000;

/** The tone is '.bad' for a failure, or '.warn' for what the person must check. */
export function notify(text, tone = '') {
  [...$('notices').children].filter(old => old.className === 'notice' || old.firstChild.textContent === text)
      .forEach(old => old.remove());
  const notice = el('div.notice' + tone, el('span.grow', text), button('', 'Dismiss', () => notice.remove()));
  $('notices').append(notice);
  if (!tone) setTimeout(() => notice.remove(), FADE_MILLIS);
}

export const forgetFailures = () => $('notices').querySelectorAll('.bad').forEach(notice => notice.remove());

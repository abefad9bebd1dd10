// A listener's dead letters: every cause in the whole queue, and the messages of one cause, page by page.
import {actionButtons} from './actions.js';
import {button, el, fill, focusable, show} from './dom.js';
import {number, plural, time} from './format.js';
import {runningWrites} from './jobs.js';
import {loader} from './loader.js';
import {messageRow} from './message.js';
import {PAGE_SIZE, lastOffset, pager} from './pager.js';
import {searchForm} from './search.js';
import {state, watch} from './state.js';
import {depth} from './status.js';

/** A scan may read the whole queue to find a page, so it brings several. */
const FETCHED = 10 * PAGE_SIZE;

const fullName = ({exception, reason}) => exception ? `${exception} (${reason})` : reason;
const shortName = ({exception, reason}) => exception?.replace(/.*[.$]/, '') || reason;

function causeButton(cause, onclick) {
  const {count, exception, first, last} = cause;
  return button('.cause', [
    el('span.pill.bad', number(count)),
    el('span.grow',
        el('b', shortName(cause)),
        exception && el('small.muted', fullName(cause).split(/(?<=[.$])/).flatMap(part => [part, el('wbr')])),
        first && el('small.muted', time(first) === time(last) ? time(first) : `${time(first)} to ${time(last, first)}`))], onclick);
}

export function deadLettersCard(listener, search, signal) {
  const searching = Object.keys(search).length > 0;
  const [causes, messages] = [loader(listener, signal), loader(listener, signal, {reusesAnswer: true})];
  const [title, age, changed] = [focusable(el('h2', 'Dead letters')), el('span.muted'), el('span.pill.warn')];
  const overall = el('span.overall');

  /** The last summary and when it came, and the cause and page that a reload returns to. */
  let listed = null;
  let position = {cause: null, offset: 0};

  function load(opensOnlyMessage = false) {
    if (signal.aborted) return;
    if (causes.element.contains(document.activeElement) || overall.contains(document.activeElement)) title.focus({preventScroll: true});
    listed = null;
    fill(overall);
    show(age, '');
    show(changed, '');
    causes.load('/summary', search, (summary, content) => {
      listed = {parked: summary.parked, at: performance.now()};
      const total = searching ? `${number(summary.count)} found among ${number(summary.parked)}` : number(summary.count);
      show(age, `${total} as of ${time(Date.now())}`);
      if (summary.count) showCauses(summary, content, opensOnlyMessage && summary.count === 1);
      else fill(content, el('p.empty', summary.parked ? 'No dead letter matches.' : 'Nothing is parked.'));
    });
  }

  const reload = () => load();

  function showCauses(summary, content, opened) {
    const {selection, count} = summary;
    const what = searching ? `the ${plural(count, 'message')} found in ${listener}` : `all ${plural(count, 'dead letter')} of ${listener}`;
    if (summary.causes.length > 1) fill(overall, actionButtons({listener, selection, count, what}, ` all ${number(count)}`, reload));
    const panel = focusable(el('div.group'));
    const choose = (cause, offset) => {
      buttons.forEach((each, place) => each.ariaCurrent = summary.causes[place] === cause ? 'true' : null);
      showCause(panel, cause, Math.min(offset, lastOffset(cause.count)), opened);
    };
    const buttons = summary.causes.map(cause => causeButton(cause, () => {
      choose(cause, 0);
      panel.focus();
    }));
    fill(content, el('div.split', el('div.causes', buttons), panel));
    const former = summary.causes.find(cause => fullName(cause) === position.cause);
    choose(former ?? summary.causes[0], former ? position.offset : 0);
  }

  function showCause(panel, cause, firstOffset, opened) {
    const {selection, count} = cause;
    const what = `${plural(count, 'message')} parked with ${fullName(cause)}`;
    const showPage = offset => {
      position = {cause: fullName(cause), offset};
      messages.load('/dead-letters', {selection, offset: offset - offset % FETCHED, limit: FETCHED}, ({deadLetters}, content) => {
        const shown = deadLetters.filter(letter => letter.position >= offset && letter.position < offset + PAGE_SIZE);
        const gone = Math.min(PAGE_SIZE, count - offset) - shown.length;
        fill(content,
            gone > 0 && el('p.banner.warn', `${number(gone)} of these left the queue after the list was loaded.`),
            shown.map(letter => messageRow(listener, letter, opened, reload)));
      });
    };
    fill(panel,
        el('div.bar', el('h3.grow', shortName(cause)), actionButtons({listener, selection, count, what}, ` ${number(count)}`, reload)),
        pager(firstOffset, count, showPage),
        messages.element);
    showPage(firstOffset);
  }

  // A list is not reloaded unasked, since it would move under the pointer. Only an empty one has nothing to move.
  watch(({listeners}) => {
    const current = listeners.find(each => each.id === listener);
    const parked = current && depth(current, 'parked');
    if (!listed || state.askedAt < listed.at || parked == null) return;
    if (listed.parked === 0 && parked > 0 && !runningWrites().length) load();
    else show(changed, parked === listed.parked ? '' : `Out of date: ${number(parked)} parked now`);
  }, signal);
  load(searching);
  return el('section.card',
      el('div.bar', title, age, button('', 'Reload', reload), changed, el('span.grow'), overall),
      searchForm(listener, search, reload),
      causes.element);
}

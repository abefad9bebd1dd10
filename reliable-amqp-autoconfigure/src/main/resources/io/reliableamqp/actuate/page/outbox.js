// The view of the outbox's stuck rows. Reading them changes nothing, so the list follows the table.
import {act} from './actions.js';
import {ask} from './api.js';
import {confirmed} from './dialog.js';
import {button, el, fill, link, show} from './dom.js';
import {destination, duration, number, plural, time} from './format.js';
import {notify} from './notices.js';
import {PAGE_SIZE, lastOffset, pager} from './pager.js';
import {refresh, watch} from './state.js';

export function outboxSummary({rows, oldestSeconds, stuck}) {
  if (rows == null) return el('span.pill.warn', 'The database does not answer');
  return [
    stuck > 0 && el('span.pill.bad', `${number(stuck)} stuck`),
    el('span.muted', `${plural(rows, 'row')} unsent` + (rows ? `, the oldest for ${duration(oldestSeconds)}` : ''))];
}

async function change(action, parameters, verb) {
  const answer = await act(action, parameters);
  if (answer) notify(`${verb} ${plural(answer.count, 'row')}.`);
  refresh();
}

/** Returns the element, and what updates its text. Its buttons stay, and keep the focus. */
function stuckRow({id, messageId, ...row}) {
  const [attempts, error] = [el('p.muted'), el('p')];
  const discard = async () => await confirmed(`Discard the unsent message ${messageId}?`, 'Discard 1 for good', '.danger',
      el('p.muted', `It is for ${destination(row)}. This cannot be undone.`)) && change('discard-outbox', {id}, 'Discarded');
  return {
    element: el('div.bar.row',
        el('div.grow', el('h4', `${messageId} to ${destination(row)}`), attempts, error),
        button('.writes', 'Retry', () => change('retry-outbox', {id}, 'Retrying')),
        button('.writes.danger', 'Discard', discard)),
    update(now) {
      show(attempts, `Since ${time(now.createdAt)}, ${plural(now.attempts, 'attempt')}, next at ${time(now.nextAttemptAt)}`);
      show(error, now.error ?? '');
    },
  };
}

export function outboxView(signal) {
  const [summary, problem, paging, list] = [el('span.bar.grow'), el('p.banner.bad'), el('div'), el('div')];
  const retryAll = button('.writes.primary', '', () => change('retry-outbox', {all: true}, 'Retrying'));
  let rows = new Map();
  let offset = 0;
  let total;
  let loads = 0;

  function display({stuck, count}) {
    if (offset > lastOffset(count)) return turnTo(lastOffset(count));
    if (count !== total) fill(paging, pager(offset, total = count, turnTo));
    show(retryAll, count ? `Retry all ${number(count)}` : '');
    const before = [...rows.keys()].join();
    stuck.sort((a, b) => a.id - b.id);
    rows = new Map(stuck.map(row => [row.id, rows.get(row.id) ?? stuckRow(row)]));
    stuck.forEach(row => rows.get(row.id).update(row));
    if (!stuck.length) fill(list, el('p.empty', 'No row is stuck.'));
    else if (before !== [...rows.keys()].join()) fill(list, [...rows.values()].map(row => row.element));
  }

  async function turnTo(wanted) {
    offset = wanted;
    const own = ++loads;
    const answer = await ask('/outbox', {offset, limit: PAGE_SIZE}).catch(failure => failure);
    if (own !== loads) return;
    show(problem, answer.stuck ? '' : answer.message);
    if (answer.stuck) display(answer);
  }

  problem.hidden = retryAll.hidden = true;
  watch(overview => {
    fill(summary, overview.outbox && outboxSummary(overview.outbox));
    turnTo(offset);
  }, signal);
  return [link('.back', {}, '← All listeners'), el('section.card', el('div.bar', el('h2', 'Outbox'), summary, retryAll), problem, paging, list)];
}

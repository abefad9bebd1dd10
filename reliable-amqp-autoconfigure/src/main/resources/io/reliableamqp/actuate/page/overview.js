// The first view: totals, and every listener, those in trouble first.
import {el, fill, link, show, tile} from './dom.js';
import {number, plural} from './format.js';
import {outboxSummary} from './outbox.js';
import {plot} from './plot.js';
import {state, watch} from './state.js';
import {depth, remarks, remarksTone, schedules, statePill, sum, trouble} from './status.js';

/** Outlives the view, so that it is still there on the way back from a listener. */
const filter = Object.assign(el('input'), {type: 'search', placeholder: 'Name or queue', ariaLabel: 'Filter listeners'});

function totals({listeners}) {
  const total = (...stages) => number(sum(listeners.map(listener => depth(listener, ...stages))));
  const troubled = listeners.filter(trouble).length;
  const schedulers = listeners.filter(schedules);
  return [
    tile('In trouble', number(troubled), `of ${plural(listeners.length, 'listener')}`,
        listeners.some(listener => listener.state === 'DOWN') ? '.bad' : '.warn'),
    schedulers.length > 0 && tile('Scheduled', number(sum(schedulers.map(each => each.scheduled))), 'sends not yet due'),
    tile('Queued', total('work'), 'for a listener'),
    tile('Retrying', total('retry', 'suspect'), 'after a failure', '.warn'),
    tile('Parked', total('parked'), 'dead letters', '.bad')];
}

function cells(listener) {
  const figure = (label, value, tone = '') => el('span.figure' + (value > 0 ? tone : ''), el('b', number(value)), el('small', label));
  return [
    el('span.name', el('b', listener.id), statePill(listener)),
    plot(listener.recent),
    figure('queued', depth(listener, 'work')),
    figure('in flight', listener.inFlight),
    schedules(listener) ? figure('scheduled', listener.scheduled) : figure('retrying', depth(listener, 'retry', 'suspect'), '.warn'),
    figure('parked', depth(listener, 'parked'), '.bad'),
    remarks(listener) && el('span.remarks' + remarksTone(listener), remarks(listener))];
}

function worstFirst(a, b) {
  return trouble(b) - trouble(a) || (depth(b, 'parked') ?? 0) - (depth(a, 'parked') ?? 0) || a.id.localeCompare(b.id);
}

export function overviewView(signal) {
  const [tiles, list, none] = [el('ul.tiles'), el('div.listeners'), el('p.empty')];
  const outbox = link('.card.bar', {outbox: ''});
  const rows = new Map();

  function update(overview) {
    fill(tiles, totals(overview));
    outbox.hidden = !overview.outbox;
    if (overview.outbox) fill(outbox, el('h2', 'Outbox'), outboxSummary(overview.outbox));
    const sought = filter.value.trim().toLowerCase();
    const shown = overview.listeners
        .filter(({id, queues}) => [id, ...queues.map(each => each.queue)].some(name => name.toLowerCase().includes(sought)))
        .sort(worstFirst)
        .map(listener => {
          if (!rows.has(listener.id)) rows.set(listener.id, link('.listener', {listener: listener.id}));
          fill(rows.get(listener.id), cells(listener));
          return rows.get(listener.id);
        });
    // Rows are kept, and moved only if their order has changed, so that polling leaves the focus where it is.
    if (shown.length !== list.children.length || shown.some((row, place) => row !== list.children[place])) {
      const focused = document.activeElement;
      fill(list, shown);
      focused.focus({preventScroll: true});
    }
    show(none, shown.length ? '' : overview.listeners.length ? 'No listener matches.' : 'This application has no listener.');
  }

  filter.oninput = () => update(state.overview);
  watch(update, signal);
  return [tiles, outbox, el('section.card', el('div.bar', el('h2.grow', 'Listeners'), filter), list, none)];
}

// The view of one listener: its state, the way of its messages, and its dead letters.
import {setPaused} from './actions.js';
import {deadLettersCard} from './dead-letters.js';
import {button, el, fill, link, show, tile} from './dom.js';
import {duration, number} from './format.js';
import {plot} from './plot.js';
import {state, watch} from './state.js';
import {remarks, remarksTone, schedules, statePill} from './status.js';

function flowOf(listener) {
  const {queues, inFlight, prefetch, oldestSeconds} = listener;
  const running = oldestSeconds > 0 ? `, oldest ${duration(oldestSeconds)}` : '';
  const notDue = schedules(listener) && tile('Scheduled', number(listener.scheduled), 'not yet due');
  return [notDue, ...queues.flatMap(({stage, queue, delay, depth}) => ({
    work: [tile('Queued', number(depth), queue), tile('In flight', number(inFlight), `prefetch ${prefetch}${running}`)],
    retry: [tile(`Retry after ${delay}`, number(depth), queue, '.warn')],
    suspect: depth > 0 ? [tile('Redelivered', number(depth), queue, '.warn')] : [],
    parked: [tile('Parked', number(depth), queue, '.bad')],
  })[stage])];
}

export function listenerView(id, search, signal) {
  const back = link('.back', {}, '← All listeners');
  const find = overview => overview.listeners.find(listener => listener.id === id);
  if (!find(state.overview)) return [back, el('p.card.empty', `This application has no listener "${id}".`)];

  let paused;
  const [pill, rates, banner, flow] = [el('span.grow'), el('span'), el('p'), el('ol.tiles.flow')];
  const pause = button('.writes', '', () => setPaused(id, !paused));
  watch(overview => {
    const listener = find(overview);
    paused = listener.state === 'PAUSED';
    show(pause, paused ? 'Resume' : 'Pause');
    fill(pill, statePill(listener));
    fill(rates, plot(listener.recent));
    banner.className = 'banner ' + remarksTone(listener).slice(1);
    show(banner, remarks(listener));
    fill(flow, flowOf(listener));
  }, signal);
  return [back, el('section.card', el('div.bar', el('h2', schedules(find(state.overview)) ? `Scheduled sends (${id})` : id), pill, rates, pause), banner, flow), deadLettersCard(id, search, signal)];
}

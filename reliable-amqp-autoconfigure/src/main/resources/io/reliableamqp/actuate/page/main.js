// Starts the page: shows the application's health, and the view that the address names.
import {$, fill, show} from './dom.js';
import {time} from './format.js';
import {showJobs} from './jobs.js';
import {listenerView} from './listener.js';
import {forgetFailures} from './notices.js';
import {outboxView} from './outbox.js';
import {overviewView} from './overview.js';
import {searchIn} from './search.js';
import {isWell, refresh, state, watch} from './state.js';
import {trouble} from './status.js';

let view = null;
let listener = null;
let wasListed = false;
let wasWell = true;

const isListed = () => state.overview.listeners.some(({id}) => id === listener);

function showView() {
  view?.abort();
  view = new AbortController();
  document.querySelector('dialog')?.close();
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has('listener')) fill($('view'), listenerView(address.get('listener'), searchIn(address), view.signal));
  else fill($('view'), address.has('outbox') ? outboxView(view.signal) : overviewView(view.signal));
  $('view').focus({preventScroll: true});
  // A search stays where it was typed.
  if (address.get('listener') !== listener) scrollTo(0, 0);
  listener = address.get('listener');
  wasListed = isListed();
}

function showHealth(label, tone, explanation) {
  $('health').className = 'pill ' + tone;
  show($('health'), label);
  show($('trouble'), explanation);
  document.title = `${label} · reliable-amqp`;
}

function showState(overview) {
  document.body.classList.toggle('stale', !!state.failure);
  if (isWell() && !wasWell) forgetFailures();
  wasWell = isWell();
  if (state.failure) {
    const age = overview ? ` These figures are from ${time(performance.timeOrigin + state.askedAt)}.` : '';
    return showHealth('Unknown', 'warn', state.failure.message + age);
  }
  const {brokers, listeners, outbox, writable} = overview;
  const outages = brokers.filter(broker => broker.problem)
      .map(broker => `The broker of ${broker.name} is not confirming sends: ${broker.problem}`).join('\n');
  if (outages || listeners.some(listener => listener.state === 'DOWN')) showHealth('Down', 'bad', outages);
  else if (listeners.some(trouble) || outbox && outbox.stuck !== 0) showHealth('Needs attention', 'warn', '');
  else showHealth('Up', 'good', '');
  document.body.classList.toggle('read-only', !writable);
  $('read-only').hidden = writable;
  showJobs();
  // A listener may be registered or closed while its view is open.
  if (!view || isListed() !== wasListed) showView();
}

$('instance').textContent = location.host;
// Another site could lay the page under its own and have the buttons clicked.
if (window.top === window) {
  addEventListener('hashchange', () => view && showView());
  watch(showState);
  refresh();
} else {
  showHealth('Framed', 'warn', 'Open this page in a tab of its own.');
}

// Whatever comes from the endpoint goes into the page as a text node, never as markup.
const endpoint = location.pathname.replace(/\/[^/]*$/, '');
const POLL_MILLIS = 3000;
const LIMIT = 200;
const TONES = {UP: 'good', PAUSED: 'warn', DOWN: 'bad'};

const $ = id => document.getElementById(id);
const number = value => value?.toLocaleString('en') ?? '?';
const time = value => value ? new Date(value).toLocaleString() : 'unknown';
const simpleName = type => type.replace(/.*[.$]/, '');
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = document.createElement(tag);
  element.className = classes.join(' ');
  element.append(...children.filter(child => child != null && child !== false));
  return element;
}

const button = (classes, label, onclick) => Object.assign(el('button' + classes, label), {onclick});

/** Leaves unchanged text alone, or a screen reader would announce an alert at every poll. */
function show(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

async function call(path, options = {}) {
  const response = await fetch(endpoint + path, {...options, headers: {Accept: 'application/json', ...options.headers}});
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const denied = response.redirected || response.status === 401 || response.status === 403;
  const why = denied ? 'Not allowed. Reload the page to sign in.' : body?.error ?? `HTTP ${response.status}`;
  throw Object.assign(new Error(why), {denied});
}

async function post(action, body) {
  const send = headers => call('/' + action,
      {method: 'POST', body: JSON.stringify(body), headers: {'Content-Type': 'application/json', ...headers}});
  const csrf = await call('/csrf');
  try {
    return await send(csrf.token ? {[csrf.header]: csrf.token} : {});
  } catch (failure) {
    // Spring Security may be set to want the cookie's token instead.
    const cookie = document.cookie.match(/(?:^|; )XSRF-TOKEN=([^;]+)/);
    if (failure.denied && cookie) return send({'X-XSRF-TOKEN': decodeURIComponent(cookie[1])});
    throw failure;
  }
}

let noticeTimer;
function notify(text, tone = '') {
  Object.assign($('notice'), {textContent: text, className: tone});
  clearTimeout(noticeTimer);
  if (!tone) noticeTimer = setTimeout(() => $('notice').textContent = '', 8000);
}

/** One write at a time, so that a double click does not replay twice. */
async function act(action, body, verb, afterwards) {
  if (document.body.classList.contains('busy')) return;
  document.body.classList.add('busy');
  try {
    const answer = await post(action, body);
    notify(answer.message ?? `${verb} ${plural(answer.count, 'message')}.`);
  } catch (failure) {
    notify(failure.message, 'bad');
  }
  await afterwards?.();
  await refresh();
  document.body.classList.remove('busy');
}

function confirmed(question, then) {
  $('question').textContent = question;
  $('confirm').returnValue = '';
  $('confirm').onclose = () => $('confirm').returnValue === 'yes' && then();
  $('confirm').showModal();
}

/** Dead letters are fetched on request only: a look counts as a delivery. */
async function fill(drawer, path, render) {
  drawer.hidden = false;
  drawer.replaceChildren(el('p.empty', 'Loading…'));
  drawer.focus({preventScroll: true});
  try {
    drawer.replaceChildren(...render(await call(path)));
  } catch (failure) {
    drawer.replaceChildren(el('p.banner.bad', failure.message));
  }
}

function showDeadLetters(listener, drawer) {
  const reload = () => showDeadLetters(listener, drawer);
  const actions = (suffix, what, selection, emphasis = '') => [
    button('.writes' + emphasis, 'Replay' + suffix, () => act('replay', {listener, ...selection}, 'Replayed', reload)),
    button('.writes.danger', 'Discard' + suffix, () =>
        confirmed(`Discard ${what}?`, () => act('discard', {listener, ...selection}, 'Discarded', reload)))];

  return fill(drawer, '/dead-letters?' + new URLSearchParams({listener, limit: LIMIT}), ({deadLetters}) => {
    if (!deadLetters.length) return [el('p.empty', 'Nothing is parked.')];
    const detail = el('div.detail');
    const entry = letter => {
      const choice = button('.letter', el('span.mono', letter.id), () => {
        drawer.querySelector('[aria-current]')?.removeAttribute('aria-current');
        choice.setAttribute('aria-current', 'true');
        const only = {id: letter.id, exception: letter.exception, reason: letter.reason, limit: 1};
        detail.replaceChildren(
            el('div.bar', el('h3.grow', letter.id), ...actions('', `message ${letter.id}`, only)), ...describe(letter));
      });
      choice.append(el('span.muted', time(letter.failedAt)));
      return el('li', choice);
    };
    const byCause = new Map();
    for (const letter of deadLetters) {
      const cause = letter.exception ?? letter.reason;
      byCause.set(cause, [...byCause.get(cause) ?? [], letter]);
    }
    const groups = [...byCause].sort((a, b) => b[1].length - a[1].length).map(([cause, letters]) => el('div.group',
        el('div.bar',
            el('span.pill.bad', number(letters.length)),
            Object.assign(el('h4.grow', simpleName(cause)), {title: cause}),
            ...actions('', `every message parked with ${simpleName(cause)}`, letters[0].exception ? {exception: cause} : {reason: cause})),
        el('ul', ...letters.map(entry))));
    groups[0].querySelector('.letter').click();
    return [
      el('div.bar',
          el('h3', 'Dead letters'),
          el('span.muted.grow', `The oldest ${number(deadLetters.length)}.`, el('span.writes', ' Buttons for a group or all also cover any not shown.')),
          ...actions(' all', `every dead letter of ${listener}`, {all: true}, '.primary')),
      el('div.split', el('div', ...groups), detail)];
  });
}

function describe(letter) {
  const facts = {
    Reason: `${letter.reason}, after ${plural(letter.attempts, 'attempt')}`,
    Exception: letter.exception,
    Error: letter.error,
    Failed: time(letter.failedAt),
    'Sent to': `${letter.exchange || '(default exchange)'} / ${letter.routingKey}`,
  };
  const block = (title, text, setting) => [el('h4', title), text == null
      ? el('p.muted', 'Hidden. Set ', el('code', `management.endpoint.reliableamqp.${setting}=true`), '.')
      : text ? Object.assign(el('pre', text), {tabIndex: 0}) : el('p.muted', 'None')];
  const headers = letter.headers && Object.entries(letter.headers).map(pair => pair.join(': ')).join('\n');
  return [
    el('dl', ...Object.entries(facts).flatMap(([name, value]) => value ? [el('dt', name), el('dd', value)] : [])),
    ...block(`Body (${plural(letter.bytes, 'byte')})`, letter.body, 'show-payloads'),
    ...block('Stack', letter.error == null ? null : letter.stack ?? '', 'show-errors'),
    ...block('Headers', headers, 'show-headers')];
}

function showStuckRows() {
  const row = stuck => el('div.bar.row',
      el('div.grow',
          el('h4', `${stuck.messageId} to ${stuck.exchange || '(default exchange)'} / ${stuck.routingKey}`),
          el('p.muted', `Since ${time(stuck.createdAt)}, ${plural(stuck.attempts, 'attempt')}, next at ${time(stuck.nextAttemptAt)}`),
          stuck.error && el('p', stuck.error)),
      button('.writes', 'Retry', () => act('retry-outbox', {id: stuck.id}, 'Retrying', showStuckRows)),
      button('.writes.danger', 'Discard', () => confirmed(`Discard the unsent message ${stuck.messageId}?`,
          () => act('discard-outbox', {id: stuck.id}, 'Discarded', showStuckRows))));
  return fill($('stuck'), `/outbox?limit=${LIMIT}`, ({stuck}) => !stuck.length ? [el('p.empty', 'No row is stuck.')] : [
    el('div.bar', el('h3.grow', 'Stuck rows'),
        button('.writes.primary', 'Retry all', () => act('retry-outbox', {all: true}, 'Retrying', showStuckRows))),
    ...stuck.map(row)]);
}

function flowOf(listener) {
  const stage = (label, value, note, tone) =>
      el('li.stage' + (value > 0 && tone ? tone : ''), label, el('b', number(value)), el('small', note));
  const running = listener.oldestSeconds > 0 ? `, oldest ${listener.oldestSeconds} s` : '';
  return listener.queues.flatMap(({stage: kind, queue, delay, depth}) => ({
    work: [stage('Waiting', depth, queue), stage('In flight', listener.inFlight, `prefetch ${listener.prefetch}${running}`)],
    retry: [stage(`Retry after ${delay}`, depth, queue, '.warn')],
    scheduled: delay === '1s' ? [stage('Scheduled', listener.scheduled, 'not yet due')] : [],
    suspect: depth > 0 ? [stage('Redelivered', depth, queue, '.warn')] : [],
    parked: [stage('Parked', depth, queue, '.bad')],
  })[kind]);
}

/** Returns what updates the card. Its buttons are made once, so that polling leaves the focus where it is. */
function addCard(id) {
  const [state, problem, flow, pause] = [el('span'), el('p.banner.bad'), el('ol.flow'), button('.writes', '')];
  const drawer = Object.assign(el('div.drawer'), {hidden: true, tabIndex: -1});
  const inspect = button('', 'Show dead letters', () => showDeadLetters(id, drawer));
  $('listeners').append(
      el('section.card', el('div.bar', el('h2', id), state, el('span.grow'), pause, inspect), problem, flow, drawer));
  return listener => {
    const paused = listener.state === 'PAUSED';
    state.className = 'pill ' + TONES[listener.state];
    show(state, {UP: 'Consuming', PAUSED: 'Paused on this instance', DOWN: 'Down'}[listener.state]);
    show(problem, [listener.problem ?? [], listener.warnings].flat().join('\n'));
    show(pause, paused ? 'Resume' : 'Pause');
    pause.onclick = () => act(paused ? 'resume' : 'pause', {listener: id});
    flow.replaceChildren(...flowOf(listener));
  };
}

const cards = new Map();

function showHealth(label, tone, trouble) {
  $('health').className = 'pill ' + tone;
  show($('health'), label);
  show($('trouble'), trouble);
}

async function refresh() {
  try {
    const {writable, brokers, listeners, outbox} = await call('');
    const trouble = brokers.filter(broker => broker.problem)
        .map(broker => `The broker of ${broker.name} is not confirming sends: ${broker.problem}`).join('\n');
    const down = trouble || listeners.some(listener => listener.state === 'DOWN');
    showHealth(down ? 'Down' : 'Up', down ? 'bad' : 'good', trouble);
    document.body.classList.toggle('read-only', !writable);
    $('read-only').hidden = writable;
    $('no-listeners').hidden = listeners.length > 0;
    for (const listener of listeners) {
      if (!cards.has(listener.id)) cards.set(listener.id, addCard(listener.id));
      cards.get(listener.id)(listener);
    }
    $('outbox').hidden = !outbox;
    $('backlog').textContent = outbox?.rows == null ? 'The database does not answer.'
        : `${plural(outbox.rows, 'row')} unsent` + (outbox.rows ? `, the oldest for ${number(outbox.oldestSeconds)} s` : '');
  } catch (failure) {
    showHealth('Unknown', 'warn', `The application does not answer, so these figures may be old. ${failure.message}`);
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MILLIS);
}

$('instance').textContent = location.host;
$('show-stuck').onclick = showStuckRows;
// Another site could lay the page under its own and have the buttons clicked.
if (window.top === window) poll(); else showHealth('Framed', 'warn', 'Open this page in a tab of its own.');

// The form that finds dead letters. What it asks for goes into the page's address, which can then be passed on.
import {button, el} from './dom.js';
import {state} from './state.js';

const FIELDS = {id: 'Message id', routingKey: 'Routing key', exception: 'Exception class', from: 'Failed from', until: 'Failed before'};
const isTime = name => name === 'from' || name === 'until';

export function searchIn(address) {
  return Object.fromEntries(['text', ...Object.keys(FIELDS)].filter(name => address.get(name)).map(name => [name, address.get(name)]));
}

function localTime(value) {
  const date = new Date(value);
  return isNaN(date) ? '' : new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

/** Calls 'again' if the search is the one that is shown already. */
export function searchForm(listener, search, again) {
  const {errors, headers, payloads} = state.overview.shows;
  const places = ['ids', 'causes', 'routing keys', errors && 'errors', headers && 'headers', payloads && 'bodies'];
  const placeholder = `Text in ${places.filter(Boolean).join(', ')}`;
  const text = Object.assign(el('input.grow'), {name: 'text', type: 'search', value: search.text ?? '', placeholder, ariaLabel: placeholder});
  const field = ([name, label]) => el('label', label, Object.assign(el('input'),
      isTime(name) ? {name, type: 'datetime-local', step: 1, value: localTime(search[name])} : {name, value: search[name] ?? ''}));
  const more = Object.assign(el('div.fields', Object.entries(FIELDS).map(field)), {hidden: !Object.keys(FIELDS).some(name => search[name])});
  const go = entries => {
    const before = location.hash;
    location.hash = new URLSearchParams([['listener', listener], ...entries]);
    if (location.hash === before) again();
  };
  const form = el('form.search',
      el('div.bar', text, el('button', 'Find'),
          button('', 'Filters', () => more.hidden = !more.hidden),
          Object.keys(search).length > 0 && button('', 'Clear', () => go([]))),
      more);
  form.onsubmit = event => {
    event.preventDefault();
    go([...new FormData(form)].filter(([, value]) => value)
        .map(([name, value]) => [name, isTime(name) ? new Date(value).toISOString() : value]));
  };
  return form;
}

// One dead letter: a row that opens in place, with its buttons first.
import {actionButtons} from './actions.js';
import {el, link} from './dom.js';
import {destination, indentJson, plural, time, visible} from './format.js';

const hidden = setting => el('p.muted', 'Hidden. Set ', el('code', `management.endpoint.reliableamqp.${setting}=true`), '.');
const none = () => el('p.muted', 'None');
const block = (classes, text) => Object.assign(el('pre' + classes, visible(text)), {tabIndex: 0});
const table = entries => el('dl', entries.flatMap(([name, value]) => [el('dt', visible(name)), el('dd', visible(value))]));

function isJson({body, bodyIsCut, bodyIsText, contentType}) {
  if (!bodyIsText || !/^\s*[{[]/.test(body)) return false;
  if (bodyIsCut) return /json/i.test(contentType);
  try {
    return !!JSON.parse(body);
  } catch {
    return false;
  }
}

function body(letter) {
  if (letter.body == null) return hidden('show-payloads');
  return [
    !letter.bodyIsText && el('p.muted', 'It is no text in the encoding that it names. Other bytes than ASCII are written as \\xNN.'),
    letter.body ? block('', isJson(letter) ? indentJson(letter.body) : letter.body) : none(),
    letter.bodyIsCut && el('p.muted', 'This is its beginning. The download has it whole.')];
}

function headers(letter) {
  if (!letter.headers) return hidden('show-headers');
  return Object.keys(letter.headers).length ? table(Object.entries(letter.headers)) : none();
}

function facts(letter) {
  return Object.entries({
    'Reason': `${letter.reason}, after ${plural(letter.attempts, 'attempt')}`,
    'Exception': letter.exception,
    'Error': letter.error,
    'Root cause': letter.stack?.match(/(?<=^Caused by: ).*/gm)?.at(-1),
    'Failed': letter.failedAt && `${time(letter.failedAt)} (${letter.failedAt})`,
    'Sent to': destination(letter),
    'Sent at': letter.timestamp && time(letter.timestamp),
    'Sent by': letter.appId,
    'Type': letter.type,
    'Content type': letter.contentType,
    'Encoding': letter.contentEncoding,
    'Correlation id': letter.correlationId,
    'Reply to': letter.replyTo,
  }).filter(([, value]) => value);
}

export function messageRow(listener, letter, open, afterwards) {
  const target = {listener, selection: letter.selection, count: 1, isOneMessage: true, what: `the message ${letter.id}`};
  const row = el('details.message',
      el('summary', el('span.mono', visible(letter.id)), el('span.muted.gist', letter.error || letter.routingKey),
          letter.failedAt && el('time.muted', time(letter.failedAt))),
      el('div.detail',
          el('div.bar', actionButtons(target, '', afterwards), link('', {listener, id: letter.id}, 'Link')),
          table(facts(letter)),
          el('h4', `Body (${plural(letter.bytes, 'byte')})`), body(letter),
          el('h4', 'Headers'), headers(letter),
          el('h4', 'Stack'), letter.error == null ? hidden('show-errors') : letter.stack ? block('.stack', letter.stack) : none()));
  row.open = open;
  return row;
}

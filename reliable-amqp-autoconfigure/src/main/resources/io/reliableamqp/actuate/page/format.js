// Numbers, times and names as a person reads them.

export const number = value => value?.toLocaleString('en') ?? '?';

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** In the browser's time zone, and with the date unless that is the known day's. */
export function time(value, knownDay = Date.now()) {
  if (!value) return 'an unknown time';
  const date = new Date(value);
  const known = date.toDateString() === new Date(knownDay).toDateString();
  return date.toLocaleString([], {dateStyle: known ? undefined : 'medium', timeStyle: 'medium', hourCycle: 'h23'});
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(Math.round(seconds / 360) / 10)} h`;
}

export const destination = ({exchange, routingKey}) => `${exchange || '(default exchange)'} / ${routingKey}`;

/** Control characters get their symbols. Line breaks and tabs stay. */
export function visible(text) {
  return text.replace(/\r\n/g, '\n')
      .replace(/[\0-\x08\x0b-\x1f]/g, control => String.fromCharCode(0x2400 + control.charCodeAt(0)));
}

/** Changes only the space between tokens: parsing would round long numbers and drop repeated names. */
export function indentJson(text) {
  let depth = 0;
  const newLine = () => '\n' + '  '.repeat(Math.min(Math.max(depth, 0), 30));
  return text.replace(/"(?:\\.|[^"\\])*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, token => {
    switch (token) {
      case '{': case '[': depth++; return token + newLine();
      case '}': case ']': depth--; return newLine() + token;
      case ',': return token + newLine();
      case ':': return ': ';
      default: return token.trim() && token;
    }
  });
}

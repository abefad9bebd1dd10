// A listener's recent rates on this instance, as stacked bars and in words.
import {el} from './dom.js';

const HEIGHT = 30;
const AVERAGED_STEPS = 6;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

export function plot({handled, failed, stepSeconds}) {
  const peak = Math.max(1, ...handled.map((count, step) => count + failed[step]));
  // A single failure among thousands must still show.
  const height = count => count && Math.max(1.5, count / peak * (HEIGHT - 2));
  const bars = (counts, base) => counts.map((count, step) => `M${step + 0.5} ${HEIGHT - base(step)}v${-height(count)}`).join('');
  const perSecond = count => (count / stepSeconds).toLocaleString('en', {maximumSignificantDigits: 2});
  const lately = counts => perSecond(counts.slice(-AVERAGED_STEPS).reduce((sum, count) => sum + count) / AVERAGED_STEPS);
  const title = `The last ${handled.length * stepSeconds / 60} minutes on this instance, at most ${perSecond(peak)} a second`;
  return el('span.plot',
      svg('svg', {viewBox: `0 0 ${handled.length} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img'},
          svg('title', {}, title),
          svg('path', {class: 'bad', d: bars(failed, () => 0)}),
          svg('path', {class: 'good', d: bars(handled, step => height(failed[step]))})),
      el('small.muted', `${lately(handled)}/s handled, ${lately(failed)}/s failed`));
}

// Moves through a long list, to any page.
import {button, el} from './dom.js';
import {number} from './format.js';

export const PAGE_SIZE = 20;

export const lastOffset = count => Math.max(0, Math.ceil(count / PAGE_SIZE) - 1) * PAGE_SIZE;

/** Null if one page has them all. It calls 'go' with the offset of the page that is wanted. */
export function pager(firstOffset, count, go) {
  if (count <= PAGE_SIZE) return null;
  const pages = lastOffset(count) / PAGE_SIZE + 1;
  const range = el('span.muted.grow');
  const input = Object.assign(el('input'), {type: 'number', min: 1, max: pages, ariaLabel: 'Page'});
  let page;
  const display = wanted => {
    input.value = page = Math.min(Math.max(Math.floor(wanted) || 1, 1), pages);
    range.textContent = `${number((page - 1) * PAGE_SIZE + 1)} to ${number(Math.min(page * PAGE_SIZE, count))} of ${number(count)}`;
  };
  const turn = wanted => {
    const before = page;
    display(wanted);
    if (page !== before) go((page - 1) * PAGE_SIZE);
  };
  display(firstOffset / PAGE_SIZE + 1);
  input.onchange = () => turn(input.valueAsNumber);
  // Unlike the others, these two buttons may be clicked in quick succession.
  const step = (label, by) => Object.assign(button('', label), {onclick: () => turn(page + by)});
  return el('nav.bar.pager', range, step('Previous', -1), input, el('span.muted', `of ${number(pages)}`), step('Next', 1));
}

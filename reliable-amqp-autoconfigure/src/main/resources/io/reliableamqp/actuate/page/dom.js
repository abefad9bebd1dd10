// Builds elements. Whatever comes from the endpoint goes into the page as a text node, never as markup.

export const $ = id => document.getElementById(id);

const present = children => children.flat().filter(child => child != null && child !== false && child !== '');

/** The spec is a tag and its classes, as in 'p.banner.bad'. Absent children are left out. */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = document.createElement(tag);
  element.className = classes.join(' ');
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

/** The second half of a double click does nothing, since it may land on something that was not there before. */
export function button(classes, label, onclick) {
  return Object.assign(el('button' + classes, label), {type: 'button', onclick: event => event.detail > 1 || onclick()});
}

/** A link to another view of this page. */
export function link(classes, place, ...children) {
  return Object.assign(el('a' + classes, ...children), {href: '#' + new URLSearchParams(place)});
}

/** Leaves unchanged text alone, or a screen reader would announce it at every poll. */
export function show(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

export const focusable = element => Object.assign(element, {tabIndex: -1});

/** A large figure with a label. It has its tone only while it is above zero. */
export function tile(label, figure, note, tone = '') {
  return el('li.tile' + (/^[1-9]/.test(figure) ? tone : ''), label, el('b', figure), el('small', note));
}

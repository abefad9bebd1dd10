// What a listener's entry in the overview says of it: its state, its depths, and how much trouble it is in.
import {el} from './dom.js';
import {time} from './format.js';

const STATES = {
  DOWN: {label: 'Down', tone: '.bad', trouble: 5},
  WAITING: {label: 'Waiting', tone: '.warn', trouble: 4},
  PAUSED: {label: 'Paused', tone: '.warn', trouble: 3},
  UP: {label: 'Consuming', tone: '.good', trouble: 0},
};

/** Undefined if any is unknown. */
export const sum = values => values.includes(undefined) ? undefined : values.reduce((total, value) => total + value, 0);

export const depth = (listener, ...stages) =>
    sum(listener.queues.filter(queue => stages.includes(queue.stage)).map(queue => queue.depth));

/** Whether it is the internal listener that sends scheduled messages when they are due. */
export const schedules = listener => listener.queues.some(queue => queue.stage === 'scheduled');

/** Zero if all is well. */
export function trouble(listener) {
  return STATES[listener.state].trouble || (depth(listener, 'parked') !== 0 ? 2 : listener.warnings.length > 0 ? 1 : 0);
}

export const statePill = ({state}) => el('span.pill' + STATES[state].tone, STATES[state].label);

export function remarks({problem, waiting, warnings}) {
  const wait = waiting && `Next try at ${time(waiting.nextTry)}, after ${waiting.cause}`;
  return [problem, wait, ...warnings].filter(Boolean).join('\n');
}

export const remarksTone = listener => listener.problem ? '.bad' : '.warn';

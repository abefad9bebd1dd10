// Asks before an action that cannot be taken back.
import {button, el} from './dom.js';

/** Resolves to whether the person agreed. The focus starts on Cancel. */
export function confirmed(question, yes, classes, ...details) {
  const cancel = Object.assign(button('', 'Cancel', () => dialog.close()), {autofocus: true});
  const dialog = el('dialog', el('h2', question), ...details,
      el('div.bar.end', cancel, button(classes, yes, () => dialog.close('yes'))));
  dialog.ariaLabel = question;
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => dialog.onclose = () => {
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  });
}

// Runs what the operator asks for, and reports how it went.

import { byId, h } from "./dom.js";
import { refresh } from "./live.js";
import { errorNotice, notice } from "./widgets.js";
import { inConsoleTerms } from "./wording.js";

/** @param {HTMLElement} message @param {number} [lifetime] milliseconds; without one it stays until dismissed or replaced */
function toast(message, lifetime) {
  const close = h("button", { type: "button", "aria-label": "Dismiss", onclick: () => box.remove() }, "×");
  /** @type {HTMLElement} */
  const box = h("div", "toast", message, close);
  byId("toasts").replaceChildren(box);
  if (lifetime) setTimeout(() => box.remove(), lifetime);
  return box;
}

/** Says what is going on if a request takes long, as one that drains a task may. @template T @param {string} doing @param {Promise<T>} request */
export function announced(doing, request) {
  /** @type {HTMLElement | undefined} */
  let box;
  const timer = setTimeout(() => {
    box = toast(notice("info", doing));
  }, 1000);
  return request.finally(() => {
    clearTimeout(timer);
    box?.remove();
  });
}

/** The result of work that did less than was asked, or has not finished yet. */
export class Caveat {
  /** @param {string} text @param {number} lifetime milliseconds, or 0 if it stays until it is dismissed */
  constructor(text, lifetime = 15_000) {
    this.text = text;
    this.lifetime = lifetime;
  }
}

/**
 * Runs the work unless the control is still busy. It is not disabled meanwhile, as that would take its focus away.
 * @param {EventTarget | null} control
 * @param {() => Promise<unknown>} work may return a message of success, or a Caveat
 * @param {number} [rest] milliseconds for which the control stays busy afterwards
 */
export async function perform(control, work, rest) {
  if (!(control instanceof Element) || control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  document.querySelector(".toast:has(.bad)")?.remove(); // it would be taken for the result of this work
  try {
    const message = await work();
    if (typeof message === "string") toast(notice("good", message), 6000);
    if (message instanceof Caveat) toast(notice("warn", inConsoleTerms(message.text)), message.lifetime);
  } catch (error) {
    toast(errorNotice(error));
  }
  if (rest) setTimeout(() => control.removeAttribute("aria-busy"), rest);
  else control.removeAttribute("aria-busy");
  refresh();
}

/** The second click of a double click may land on a button that has just moved there. @param {Event} event */
const isRepeat = (event) => event instanceof MouseEvent && event.detail > 1;

/** @param {string} label @param {() => Promise<unknown>} work @param {string} [className] */
export function actionButton(label, work, className) {
  const onclick = (/** @type {Event} */ event) => void (isRepeat(event) || perform(event.currentTarget, work));
  return h("button", { type: "button", class: className, onclick }, label);
}

/**
 * A button that turns into its opposite, as Pause does. It rests after each use, so that a second press cannot undo the first.
 * @param {string} key the same for both of its labels @param {string} label @param {() => Promise<unknown>} work
 */
export function toggleButton(key, label, work) {
  const onclick = (/** @type {Event} */ event) => void (isRepeat(event) || perform(event.currentTarget, work, 800));
  return h("button", { type: "button", "data-key": key, onclick }, label);
}

/** Asks before a step that cannot be undone. @param {string} title @param {string} verb @param {import("./dom.js").Child[]} body @returns {Promise<boolean>} */
export function confirmed(title, verb, ...body) {
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div", "row end", cancel, h("button", { class: "danger", value: "yes" }, verb));
  const form = h("form", { method: "dialog", class: "stack" }, h("h2", "question", title), ...body, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  // The back button must not leave the question standing over another page.
  const asking = new AbortController();
  addEventListener("hashchange", () => dialog.close(), { signal: asking.signal });
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      asking.abort();
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

// Keeps parts of a page current.

import { h, patch } from "./dom.js";
import { errorNotice, notice, stateBadge } from "./widgets.js";

/** Milliseconds without an answer after which a live part counts as out of date. A frozen server causes no error. */
const patience = 5000;

/** Replaces each state within an element, since it may have changed unseen. @param {Element} element */
export function forgetStates(element) {
  for (const badge of element.querySelectorAll(".badge.state")) badge.replaceWith(stateBadge("unknown"));
}

/** Makes every live part load again now. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/**
 * Returns an element that shows what `load` returns, until the signal ends. After a failure it keeps
 * the last content, dimmed and without its states, under the error, and goes on trying. A hidden tab loads nothing.
 * @template T
 * @param {AbortSignal} signal
 * @param {number | (() => number)} pause milliseconds from one answer to the next request
 * @param {() => Promise<T>} load
 * @param {(loaded: T) => import("./dom.js").Child} view
 * @param {() => void} [onStale] called when what `view` last got is out of date
 */
export function live(signal, pause, load, view, onStale) {
  const failure = h("div", "failure");
  const content = h("div", "stack", h("p", "muted", "Loading…"));
  let [timer, overdue, latest, shown] = [0, 0, 0, false];

  /** @param {HTMLElement} reason */
  function markStale(reason) {
    if (signal.aborted) return;
    patch(failure, reason);
    forgetStates(content);
    onStale?.();
  }

  async function turn() {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && shown)) return;
    const mine = ++latest;
    const outdated = () => signal.aborted || mine !== latest;
    overdue ||= setTimeout(
      () => markStale(notice("warn", "The server is slow to answer, so this may be out of date.")),
      patience,
    );
    try {
      const loaded = await load();
      if (outdated()) return;
      patch(content, view(loaded));
      patch(failure);
      shown = true;
    } catch (error) {
      if (outdated()) return;
      if (!shown) patch(content);
      markStale(errorNotice(error));
    }
    clearTimeout(overdue);
    overdue = 0;
    timer = setTimeout(turn, typeof pause === "number" ? pause : pause());
  }

  addEventListener("refresh", turn, { signal });
  document.addEventListener("visibilitychange", turn, { signal });
  turn();
  return h("div", "live", failure, content);
}

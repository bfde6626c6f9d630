// The small parts that pages are made of.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { percent, whole } from "./format.js";
import { inConsoleTerms } from "./wording.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const stateTones = {
  importing: "info",
  imported: "info",
  reloading: "info",
  unfinished: "warn",
  blocked: "bad",
  streaming: "good",
  idle: "good",
  paused: "warn",
  stalled: "bad",
  disconnected: "bad",
  failed: "bad",
};

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone = "plain") => h("span", `badge ${tone}`, text);

/** The figures of such a task are its last, and not current. @param {{state: string}} status */
export const hasEnded = ({ state }) => state === "stopped" || state === "failed";

/** @param {string} state */
export const stateBadge = (state) => h("span", `badge state ${stateTones[state] ?? "plain"}`, state);

/** @param {string} title @param {Child} aside @param {Child[]} body */
export function card(title, aside, ...body) {
  const head = h("header", "", h("h2", "", title), h("div", "aside", aside));
  return h("section", { class: "card", "data-key": title }, head, ...body);
}

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div", "empty", h("strong", "", title), h("p", "", ...advice));

/** @param {Tone} tone @param {Child[]} body */
export function notice(tone, ...body) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, ...body);
}

/** @param {Api.Problem} problem */
export function problemNotice({ where, what, fix, warning }) {
  const remedy = fix && h("p", "", "Fix: ", h("code", "", inConsoleTerms(fix)));
  return notice(
    warning ? "warn" : "bad",
    h("p", "", where && h("strong", "", `${inConsoleTerms(where)}: `), inConsoleTerms(what)),
    remedy,
  );
}

/** A problem that many tables share is shown once, so that it does not bury the others. @param {Api.Problem[]} problems */
export function problemNotices(problems) {
  const groups = Map.groupBy(problems, ({ what, fix, warning }) => JSON.stringify([what, fix, warning]));
  return [...groups.values()].flatMap((group) => {
    const where = group.map((each) => each.where).join(", ");
    return group.slice(0, 1).map((first) => problemNotice({ ...first, where }));
  });
}

/** @param {unknown} error */
export function errorNotice(error) {
  if (error instanceof ApiError && error.problems.length > 0) return h("div", "stack", problemNotices(error.problems));
  return notice("bad", inConsoleTerms(error instanceof Error ? error.message : String(error)));
}

/** @param {number} amount @param {number} most @param {string} label @param {Tone} tone */
export function bar(amount, most, label, tone = "info") {
  return h("progress", { class: tone, max: 1, value: most > 0 ? Math.min(1, amount / most) : 0, "aria-label": label });
}

/** The source only estimates a table's rows, so an import stays short of 1 until it is done. @param {Api.TableProgress} copy */
export const importShare = ({ done, rows, estimate }) => (done ? 1 : Math.min(0.99, rows / Math.max(1, estimate)));

/** @param {Api.TableProgress} copy */
export function importBar(copy) {
  const { table: name, rows, estimate, done } = copy;
  const share = importShare(copy);
  const partly = `${percent(100 * share)}: ${whole(rows)} of about ${whole(estimate)}`;
  const text = done ? `done: ${whole(rows)}` : rows > estimate ? `${whole(rows)} so far` : partly;
  return [bar(share, 1, `Import of ${name}`, done ? "good" : "info"), h("small", "", text)];
}

/** @param {string} label @param {Child} control @param {Child} [hint] */
export function field(label, control, hint) {
  return h("label", "field", h("span", "", label), control, hint && h("small", "", hint));
}

/** @typedef {Map<string, {direction?: "ascending" | "descending", choose: () => void}>} Sorting */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {[heading: string, cell: (row: Row) => Child, className?: string][]} columns
 * @param {Sorting} [sorting] the columns whose headings are buttons, by heading
 */
export function table(rows, key, columns, sorting) {
  const headings = columns.map(([heading, , className]) => {
    const sort = sorting?.get(heading);
    const label = sort ? h("button", { type: "button", class: "sort", onclick: sort.choose }, heading) : heading;
    return h("th", { scope: "col", class: className, "aria-sort": sort?.direction }, label);
  });
  const lines = rows.map((row) =>
    h(
      "tr",
      { "data-key": key(row) },
      columns.map(([heading, cell, className]) => h("td", { class: className, "data-label": heading }, cell(row))),
    ),
  );
  return h("div", "scroll", h("table", "", h("thead", "", h("tr", "", headings)), h("tbody", "", lines)));
}

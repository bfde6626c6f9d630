// Lists a task's tables, with the state, the traffic, the latency and the import of each.

import { actionButton, confirmed } from "../actions.js";
import { get, taskPath } from "../api.js";
import { h, patch } from "../dom.js";
import { counted, literalPattern, percent, short, span, whole } from "../format.js";
import { live } from "../live.js";
import { rateMeter, rateSeconds } from "../rates.js";
import { linkWith, route, taskLink } from "../route.js";
import { resyncTables } from "../steer.js";
import { bar, empty, hasEnded, importBar, importShare, notice, stateBadge, table } from "../widgets.js";

/**
 * A figure that is not being measured is undefined.
 * @typedef {{table: string, state: string, rows: number, rate?: number, latency?: number, copy?: Api.TableProgress}} Row
 */

const pageSize = 100;
/** From least to most serious. Any other state is the task's, and ranks lowest. */
const states = ["streaming", "imported", "importing", "reloading", "unfinished", "blocked"];
const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * The orders, by their names in a link. Each starts with the tables that an operator looks for.
 * @type {Map<string, {heading: string, compare: (a: Row, b: Row) => number}>}
 */
const orders = new Map([
  ["table", { heading: "Table", compare: (a, b) => byName(a.table, b.table) }],
  ["state", { heading: "State", compare: most((row) => states.indexOf(row.state)) }],
  ["rate", { heading: "Rows/s", compare: most((row) => row.rate) }],
  ["latency", { heading: "Latency", compare: most((row) => row.latency) }],
  ["rows", { heading: "Rows applied", compare: most((row) => row.rows) }],
  ["import", { heading: "Import", compare: most((row) => row.copy && 1 - importShare(row.copy)) }],
]);

/** @param {(row: Row) => number | undefined} figure @returns {(a: Row, b: Row) => number} */
function most(figure) {
  return (a, b) => (figure(b) ?? -1) - (figure(a) ?? -1);
}

/** The order that the link asks for. A minus sign reverses it. */
function chosenOrder() {
  const { sort = "" } = route().query;
  const key = sort.replace(/^-/, "");
  return orders.has(key) ? { key, reversed: key !== sort } : { key: "state", reversed: false };
}

/** Among equals, the busiest table comes first. @param {Row[]} rows */
function sorted(rows) {
  const { key, reversed } = chosenOrder();
  const [first, ...ties] = [key, "rate", "rows", "table"].map((each) => orders.get(each)?.compare);
  const sign = reversed ? -1 : 1;
  return rows.toSorted((a, b) => ties.reduce((order, tie) => order || (tie?.(a, b) ?? 0), sign * (first?.(a, b) ?? 0)));
}

/**
 * A table keeps its last state in the status, but it does not stream while its task stands still.
 * @param {Api.Status} status @param {string} state @param {Api.TableProgress | undefined} copy
 */
function shownState(status, state, copy) {
  if (hasEnded(status)) return state === "importing" || state === "reloading" ? "unfinished" : status.state;
  if (status.silentSeconds || status.state === "paused" || status.state === "disconnected") return status.state;
  return state === "importing" && copy?.done ? "imported" : state;
}

/** @param {Api.Status} status @param {Map<string, number> | undefined} rates @returns {Row[]} */
function rowsOf(status, rates) {
  const copies = new Map(status.import?.map((each) => [each.table, each]));
  const ended = hasEnded(status);
  return (status.tables ?? []).map((each) => {
    const copy = copies.get(each.table);
    const state = shownState(status, each.state, copy);
    return {
      table: each.table,
      state,
      rows: each.rowsApplied,
      rate: ended || status.silentSeconds ? undefined : rates?.get(each.table),
      latency: ended ? undefined : each.latencySeconds,
      copy: state === "unfinished" && copy?.done ? undefined : copy, // a resync has outdated that import
    };
  });
}

/** @param {string} name @param {string} chosen */
async function resync(name, chosen) {
  const warning = h("p", "", "Its rows in the sink are replaced with the source's.");
  if (!(await confirmed(`Import ${chosen} again?`, "Resync", warning))) return undefined;
  return resyncTables(name, [literalPattern(chosen)]);
}

/** @param {string} name @param {Row} row */
function actions(name, row) {
  const verify = h("a", { class: "button", href: taskLink(name, "verify", { table: row.table }) }, "Verify");
  return h(
    "div",
    { class: "row", role: "group", "aria-label": row.table },
    verify,
    actionButton("Resync", () => resync(name, row.table)),
  );
}

/** @param {Row} row @param {number} total the rate of all tables */
function share({ table: name, rate }, total) {
  if (!rate) return null;
  return h("div", "meter", bar(rate, total, `Share of ${name}`), h("small", "", percent((100 * rate) / total)));
}

/** @param {Row} row */
function progress({ copy }) {
  if (!copy) return null;
  return copy.done ? h("span", "muted done", `done, ${counted(copy.rows, "row")}`) : importBar(copy);
}

/** @param {string} name @param {Row[]} rows @param {number} total @param {(query: Record<string, string>) => void} change */
function grid(name, rows, total, change) {
  const { key: chosen, reversed } = chosenOrder();
  /** @type {import("../widgets.js").Sorting} */
  const sorting = new Map(
    [...orders].map(([key, { heading }]) => [
      heading,
      {
        direction: key !== chosen ? undefined : (key === "table") !== reversed ? "ascending" : "descending",
        choose: () => change({ sort: key === chosen && !reversed ? `-${key}` : key, page: "" }),
      },
    ]),
  );
  /** @param {number | undefined} figure @param {(figure: number) => string} show */
  const measured = (figure, show) => (figure === undefined ? "–" : show(figure));
  return table(
    rows,
    (row) => row.table,
    [
      ["Table", (row) => row.table, "name"],
      ["State", (row) => stateBadge(row.state), "tight"],
      ["Rows/s", (row) => measured(row.rate, (rate) => (rate < 10 ? short(rate) : whole(rate))), "number"],
      ["Share of the traffic", (row) => share(row, total), "traffic"],
      ["Latency", (row) => measured(row.latency, span), "number"],
      ["Rows applied", (row) => whole(row.rows), "number"],
      ["Import", progress, "import"],
      ["Actions", (row) => actions(name, row), "tight"],
    ],
    sorting,
  );
}

/** @param {number} page counted from 1 @param {number} count @param {(query: Record<string, string>) => void} change */
function pager(page, count, change) {
  const last = Math.ceil(count / pageSize);
  /** A disabled button would lose the focus. @param {string} label @param {number} to */
  const step = (label, to) => {
    const beyond = to < 1 || to > last;
    const onclick = () => beyond || change({ page: String(to) });
    return h("button", { type: "button", "aria-disabled": beyond && "true", onclick }, label);
  };
  const shown = `${whole((page - 1) * pageSize + 1)} to ${whole(Math.min(count, page * pageSize))} of ${whole(count)}`;
  return last > 1 && h("div", "row pager", step("Previous", page - 1), shown, step("Next", page + 1));
}

/** @param {Row[]} rows */
function totals(rows) {
  const groups = [...Map.groupBy(rows, (row) => row.state)].sort(([a], [b]) => states.indexOf(b) - states.indexOf(a));
  const counts = groups.map(([state, group]) => `${whole(group.length)} ${state}`);
  return h("h2", "", `${counted(rows.length, "table")}: ${counts.join(", ")}`);
}

/** @param {string} name @param {AbortSignal} signal */
export function tablesTab(name, signal) {
  const meter = rateMeter();
  const listing = h("section", "card tables stacked");
  const filter = h("input", { type: "search", placeholder: "Filter by name or state", "aria-label": "Filter tables" });
  /** @type {Row[]} */
  let all = [];
  /** The place of each table in the order that is on show. @type {Map<string, number>} */
  let places = new Map();

  /** @param {Record<string, string>} query */
  function change(query) {
    history.replaceState(null, "", linkWith(query));
    draw(sorted(all));
  }

  /** Rows do not move while the mouse or the keyboard is on one of them. A finger would leave its row hovered. */
  function steadyOrder() {
    const pointed = !matchMedia("(pointer: coarse)").matches && listing.querySelector("tbody:hover");
    if (!pointed && !listing.querySelector("tbody :focus-visible")) return sorted(all);
    const place = (/** @type {Row} */ row) => places.get(row.table) ?? places.size;
    return all.toSorted((a, b) => place(a) - place(b));
  }

  /** @param {Row[]} ordered */
  function draw(ordered) {
    places = new Map(ordered.map((row, place) => [row.table, place]));
    const { q = "", page: asked = "" } = route().query;
    const search = q.trim().toLowerCase();
    const rows = ordered.filter((row) => row.table.toLowerCase().includes(search) || row.state === search);
    const page = Math.max(1, Math.min(Number.parseInt(asked, 10) || 1, Math.ceil(rows.length / pageSize)));
    const total = all.reduce((sum, row) => sum + (row.rate ?? 0), 0);
    patch(
      listing,
      h("header", "", totals(all), pager(page, rows.length, change)),
      rows.length === 0
        ? empty("No table matches", "The filter takes a part of a name, or a state.")
        : grid(name, rows.slice((page - 1) * pageSize, page * pageSize), total, change),
      h("small", "", `Rates cover the last ${rateSeconds} s. Rows count from the task's last start.`),
    );
  }

  /** @param {Api.Status} status */
  function view(status) {
    all = rowsOf(status, meter(status));
    if (all.length === 0) return empty("No tables yet", "They appear once the task has found them in its source.");
    draw(steadyOrder());
    const ended = hasEnded(status) && notice("plain", "The task is not running, so no table has a rate or a latency.");
    return [ended, listing];
  }

  /** Sorting and filtering go on without the server, and must not bring back the old states. */
  function forget() {
    all = all.map((row) => ({ ...row, state: "unknown", rate: undefined, latency: undefined }));
    draw(steadyOrder());
  }

  function followLink() {
    filter.value = route().query.q ?? "";
  }
  filter.oninput = () => change({ q: filter.value, page: "" });
  addEventListener("hashchange", followLink, { signal });
  followLink();
  return h(
    "div",
    "stack",
    h("div", "row", filter),
    live(signal, 1000, () => get(taskPath(name)), view, forget),
  );
}

import { actionButton, Caveat, confirmed } from "../actions.js";
import { getExact, post, taskPath } from "../api.js";
import { h } from "../dom.js";
import { counted, moment } from "../format.js";
import { live } from "../live.js";
import { badge, card, empty, table } from "../widgets.js";

/** @type {Record<string, import("../widgets.js").Tone>} */
const tones = { waiting: "warn", blocked: "bad", replayed: "good" };

/** @param {Api.BadRow} row */
const isOpen = (row) => row.state === "waiting" || row.state === "blocked";

/** Says what became of the rows, which may have changed since they were listed. @param {Api.BadRow[]} rows @param {string} verb */
function outcome(rows, verb) {
  const done = rows.filter((row) => row.state === verb.toLowerCase()).length;
  const superseded = rows.filter((row) => row.state === "superseded").length;
  const parts = [
    done > 0 && `${verb} ${counted(done, "row")}.`,
    superseded > 0 && `A newer change had superseded ${counted(superseded, "row")}.`,
  ];
  const text = parts.filter(Boolean).join(" ");
  const left = rows.filter(isOpen);
  if (left[0]) {
    const failure = `${counted(left.length, "row")} could not be ${verb.toLowerCase()}: ${left[0].note || left[0].error}`;
    throw new Error(`${text} ${failure}`.trim());
  }
  return done > 0 ? text : new Caveat(text || "No row was changed.");
}

/** @param {string} name @param {Api.BadRow[]} rows */
async function replay(name, rows) {
  /** @type {Api.List<Api.BadRow>} */
  const after = await post(taskPath(name, "bad-rows/replay"), { ids: rows.map((row) => row.id) });
  return outcome(after ?? [], "Replayed");
}

/** Names the rows, so that one that arrives meanwhile is not dropped unseen. @param {string} name @param {Api.BadRow[]} rows */
async function drop(name, rows) {
  const amount = counted(rows.length, "row");
  if (!(await confirmed(`Drop ${amount}?`, "Drop", h("p", "", "A dropped row is never written to the sink."))))
    return undefined;
  /** @type {Api.List<Api.BadRow>} */
  const after = await post(taskPath(name, "bad-rows/drop"), { ids: rows.map((row) => row.id) });
  return outcome(after ?? [], "Dropped");
}

/** @param {Api.BadRow} row */
function story({ error, note, position, values }) {
  return [
    error,
    h("small", "", [note !== error && note, position && `at ${position}`].filter(Boolean).join(" · ")),
    values && h("details", "", h("summary", "", "Values"), h("pre", "", JSON.stringify(values, null, 2))),
  ];
}

/** @param {string} name @param {Api.BadRow[]} rows */
function listing(name, rows) {
  if (rows.length === 0) {
    return empty(
      "No bad rows",
      "With ",
      h("code", "", "badRows: keep"),
      " in the task file, a row that cannot be written waits here and the task goes on.",
    );
  }
  /** @param {Api.BadRow[]} chosen @param {string} suffix */
  const buttons = (chosen, suffix) =>
    chosen.length > 0 &&
    h(
      "div",
      "row",
      actionButton(`Replay${suffix}`, () => replay(name, chosen)),
      actionButton(`Drop${suffix}`, () => drop(name, chosen), "caution"),
    );
  const openFirst = rows.toSorted((a, b) => Number(isOpen(b)) - Number(isOpen(a)));
  return card(
    "Bad rows",
    buttons(rows.filter(isOpen), " all"),
    table(openFirst, (row) => row.id, [
      ["Kept at", (row) => moment(row.keptAt), "tight"],
      ["Row", (row) => [row.table, h("small", "", row.key)], "subject"],
      ["State", (row) => badge(row.state, tones[row.state]), "tight"],
      ["Error", story, "prose"],
      ["Actions", (row) => buttons([row].filter(isOpen), ""), "tight"],
    ]),
  );
}

/** @param {string} name @param {AbortSignal} signal */
export function badRowsTab(name, signal) {
  /** @returns {Promise<Api.List<Api.BadRow>>} */
  const load = () => getExact(taskPath(name, "bad-rows"), { values: "true" });
  return h(
    "div",
    "long",
    live(signal, 5000, load, (rows) => listing(name, rows ?? [])),
  );
}

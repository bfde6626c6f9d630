// Lets the sink take the source's place.

import { actionButton, confirmed } from "../actions.js";
import { post, taskPath } from "../api.js";
import { h, patch } from "../dom.js";
import { keepDraft } from "../drafts.js";
import { counted, moment, span } from "../format.js";
import { go } from "../route.js";
import { card, errorNotice, field, notice } from "../widgets.js";
import { textInput } from "./end-fields.js";
import { newTaskDraft } from "./new-task.js";

/** The last result for each task, since it holds the way back and must outlive a change of tab. @type {Map<string, Api.Cutover>} */
const results = new Map();

/** @param {string} name of a task that has been reset or removed */
export const forgetCutover = (name) => results.delete(name);

/** @param {string} title @param {Api.List<string>} lines */
const listCard = (title, lines) => lines && lines.length > 0 && card(title, null, h("pre", "", lines.join("\n")));

/** Opens the file in the form for a new task, with masks for the passwords that the server has left out. @param {string} text */
function createWayBack(text) {
  for (const [note, variable] of text.matchAll(/^# Set (\w+) to the password.*\n/gm))
    text = text.replace(note, "").replace(`:\${${variable}}@`, ":***@");
  keepDraft(newTaskDraft, { text, secrets: {} });
  go("#/new");
}

/** @param {Api.Cutover} result @param {Api.Server} server */
function report({ appliedAt, rowsVerified, heldSeconds, unchecked, reverse, byHand, grants, sql }, server) {
  const figures =
    heldSeconds && ` It verified ${counted(rowsVerified ?? 0, "row")}, and held writes for ${span(heldSeconds)}.`;
  const create = h("button", { type: "button", onclick: () => createWayBack(reverse ?? "") }, "Create this task");
  const advice =
    "Until this task is cut over or reset, it may keep the old source's foreign keys and triggers set aside.";
  return [
    appliedAt && notice("good", `Cut over at ${moment(appliedAt)}.${figures || ""} Point the application at the sink.`),
    unchecked && notice("bad", `Old rows break a constraint. Mend them in the sink, and cut over again:${unchecked}`),
    reverse && card("The way back", !server.single && create, h("small", "", advice), h("pre", "", reverse)),
    listCard("Left to do by hand", byHand),
    listCard("The application's role needs", grants),
    !appliedAt && card("The SQL that the cut-over runs", null, h("pre", "", sql)),
  ];
}

/** @param {string} name @param {AbortSignal} _signal @param {Api.Server} server */
export function cutoverTab(name, _signal, server) {
  const last = results.get(name);
  const outcome = h("div", "stack outcome", last && report(last, server));
  const wayBack = h("input", { type: "checkbox", name: "reverse" });

  /** @param {{prepare?: boolean, apply?: boolean, reverse?: boolean}} request @param {string} doing @param {string} [done] */
  async function run(request, doing, done) {
    patch(outcome, notice("info", doing));
    try {
      /** @type {Api.Cutover} */
      const result = await post(taskPath(name, "cutover"), request);
      if (result.reverse) results.set(name, result);
      patch(outcome, done && !result.appliedAt && notice("good", done), report(result, server));
    } catch (error) {
      patch(outcome, errorNotice(error));
      if (!outcome.isConnected) throw error;
    }
  }

  async function prepare() {
    const effect = h("p", "", "This runs the slow parts of the SQL in the sink. The application may go on writing.");
    if (!(await confirmed(`Prepare ${name}?`, "Prepare", effect))) return;
    const done = "Prepared. Stop the application's writes, and then cut over.";
    await run({ prepare: true, reverse: wayBack.checked }, "Preparing the sink…", done);
  }

  async function apply() {
    const typed = textInput("confirmation");
    Object.assign(typed, { required: true, pattern: name.replaceAll(".", "\\."), title: name });
    const effect = "The task catches up, verifies, readies the sink for writers, and ends. It cannot be started again.";
    const back = wayBack.checked ? "A way back is kept open." : "No way back is kept open.";
    const asked = field(`Stop the application's writes, and then type ${name}`, typed);
    if (!(await confirmed(`Cut over ${name}?`, "Cut over", h("p", "", `${effect} ${back}`), asked))) return;
    await run({ apply: true, reverse: wayBack.checked }, "Cutting over. Keep this page open…");
  }

  const about =
    "A cut-over adds the sequences, constraints, views and triggers that the copy lacks, and ends the task.";
  const steps = h(
    "div",
    "row",
    actionButton("Show the SQL", () => run({}, "Reading the source and the sink…")),
    actionButton("Prepare", prepare),
    actionButton("Cut over", apply, "caution"),
  );
  const choice = h("label", "choice", wayBack, "Keep a way back: a task from the sink to the source");
  return h(
    "div",
    "stack",
    card("Move the application to the sink", null, h("div", "stack", h("p", "", about), choice, steps)),
    outcome,
  );
}

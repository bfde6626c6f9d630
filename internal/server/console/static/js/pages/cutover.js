// Lets the sink take the source's place.

import { actionButton, Caveat, confirmed } from "../actions.js";
import { ApiError, post, taskPath, Unanswered } from "../api.js";
import { h, patch } from "../dom.js";
import { keepDraft } from "../drafts.js";
import { counted, moment, span } from "../format.js";
import { go } from "../route.js";
import { card, errorNotice, field, notice } from "../widgets.js";
import { textInput } from "./end-fields.js";
import { newTaskDraft } from "./new-task.js";

/**
 * What this browser tab knows of a task's cut-over. It outlives a reload, and has no secret.
 * @typedef {object} Known
 * @property {Api.Cutover} [result] only the call that cuts over returns the way back
 * @property {{reverse?: boolean}} [unanswered] a request to cut over whose answer has not come
 */

/** @param {string} name */
const storageKey = (name) => `millrace.cutover.${name}`;

/** @param {string} name @returns {Known} */
const recall = (name) => JSON.parse(sessionStorage.getItem(storageKey(name)) ?? "{}");

/** @param {string} name @param {Known} known */
const remember = (name, known) => sessionStorage.setItem(storageKey(name), JSON.stringify(known));

/** @param {string} name of a task that has been reset or removed */
export const forgetCutover = (name) => sessionStorage.removeItem(storageKey(name));

/** The element that will show the answer to each task's running request. It outlives a change of tab. @type {Map<string, HTMLElement>} */
const awaited = new Map();

const unansweredNotice = () =>
  notice(
    "warn",
    "The answer to your cut-over was lost, and it may be half done. Keep the application stopped, and cut over again: ",
    "that does what is left, and shows the result.",
  );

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

/**
 * Adds to an answer what only an earlier one had.
 * @param {Api.Cutover} answer @param {boolean | undefined} applied set if the request was to cut over @param {Api.Cutover} [earlier]
 */
function settled(answer, applied, earlier) {
  if (!earlier || earlier.appliedAt !== answer.appliedAt) return answer;
  return applied ? { ...earlier, unchecked: undefined, ...answer } : earlier;
}

/** @param {string} name @param {AbortSignal} _signal @param {Api.Server} server */
export function cutoverTab(name, _signal, server) {
  const known = recall(name);
  const outcome = awaited.get(name) ?? h("div", "stack outcome", known.unanswered && unansweredNotice());
  const wayBack = h("input", { type: "checkbox", name: "reverse", checked: known.unanswered?.reverse });

  /**
   * Returns a message for a toast if the operator has left the tab meanwhile.
   * @param {{prepare?: boolean, apply?: boolean, reverse?: boolean}} request @param {string} doing @param {string} [done]
   */
  async function run(request, doing, done) {
    if (awaited.has(name)) return new Caveat("Wait for the step that is running.");
    const before = recall(name);
    awaited.set(name, outcome);
    patch(outcome, notice("info", doing));
    if (request.apply) remember(name, { ...before, unanswered: request });
    try {
      /** @type {Api.Cutover} */
      const answer = await post(taskPath(name, "cutover"), request);
      const result = answer.appliedAt ? settled(answer, request.apply, before.result) : answer;
      const unanswered = request.apply ? undefined : before.unanswered;
      remember(name, { result: result.appliedAt ? result : undefined, unanswered });
      if (unanswered) patch(outcome, unansweredNotice(), !result.appliedAt && report(result, server));
      else patch(outcome, done && !result.appliedAt && notice("good", done), report(result, server));
      if (outcome.isConnected) return undefined;
      return request.apply ? new Caveat(`The cut-over of ${name} has ended. Read its Cut-over tab.`, 0) : done;
    } catch (error) {
      if (error instanceof ApiError && !(error instanceof Unanswered)) remember(name, before);
      const { unanswered, result } = recall(name);
      patch(outcome, errorNotice(error), unanswered ? unansweredNotice() : result && report(result, server));
      if (!outcome.isConnected) throw error;
      return undefined;
    } finally {
      awaited.delete(name);
    }
  }

  const describe = () => run({}, "Reading the source and the sink…");
  // Someone else may have reset the task, so the server is asked before an old result is shown.
  if (known.result && !known.unanswered) describe().catch(() => undefined);

  async function prepare() {
    const effect = h("p", "", "This runs the slow parts of the SQL in the sink. The application may go on writing.");
    if (!(await confirmed(`Prepare ${name}?`, "Prepare", effect))) return undefined;
    const done = "Prepared. Stop the application's writes, and then cut over.";
    return run({ prepare: true, reverse: wayBack.checked }, "Preparing the sink…", done);
  }

  async function apply() {
    const typed = textInput("confirmation");
    Object.assign(typed, { required: true, pattern: name.replaceAll(".", "\\."), title: name });
    const effect = "The task catches up, verifies, readies the sink for writers, and ends. It cannot be started again.";
    const back = wayBack.checked ? "A way back is kept open." : "No way back is kept open.";
    const asked = field(`Stop the application's writes, and then type ${name}`, typed);
    if (!(await confirmed(`Cut over ${name}?`, "Cut over", h("p", "", `${effect} ${back}`), asked))) return undefined;
    return run({ apply: true, reverse: wayBack.checked }, "Cutting over. Keep the application stopped…");
  }

  const about =
    "A cut-over adds the sequences, constraints, views and triggers that the copy lacks, and ends the task.";
  const steps = h(
    "div",
    "row",
    actionButton("Show the SQL", describe),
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

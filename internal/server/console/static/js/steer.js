// Starts, stops, pauses and resyncs a task. Each message is made from the server's answer, never from the request.

import { announced, Caveat } from "./actions.js";
import { post, taskPath } from "./api.js";
import { counted } from "./format.js";
import { hasEnded } from "./widgets.js";

/** @param {string} name */
export async function start(name) {
  /** @type {Api.Started} */
  const { done, state, rowsApplied, error = "" } = await announced(`Starting ${name}…`, post(taskPath(name, "start")));
  switch (done) {
    case "failed":
      throw new Error(`${name} has failed: ${error}`);
    case "finished":
      return new Caveat(`${name} has finished and stopped, after writing ${counted(rowsApplied, "row")}.`);
    case "unchanged":
      return new Caveat(`${name} was running already.`);
    case "starting":
      return new Caveat(`${name} is starting, and has not connected yet. ${error}`);
    default:
      return ["paused", "stalled"].includes(state) ? new Caveat(`${name} runs, but is ${state}.`) : `Started ${name}.`;
  }
}

/** @param {string} name */
export async function stop(name) {
  await announced(`Stopping ${name}, which first finishes its writes…`, post(taskPath(name, "stop")));
  return `Stopped ${name}.`;
}

/** @param {string} name */
export async function pause(name) {
  /** @type {Api.Paused} */
  const result = await post(taskPath(name, "pause"));
  if (result.inFlight) return new Caveat(`${name} starts no more writes, but some are still in flight.`);
  return hasEnded(result) ? new Caveat(`${name} is not running. Its next run starts paused.`) : `Paused ${name}.`;
}

/** @param {string} name */
export async function resume(name) {
  /** @type {Api.Paused} */
  const result = await post(taskPath(name, "resume"));
  return hasEnded(result) ? new Caveat(`${name} is no longer paused, but it is not running.`) : `Resumed ${name}.`;
}

/** @param {string} name @param {string[]} patterns */
export async function resyncTables(name, patterns) {
  /** @type {Api.Resynced} */
  const { running, paused, tables } = await post(taskPath(name, "resync"), { tables: patterns });
  const subject = tables && tables.length > 5 ? counted(tables.length, "table") : tables?.join(", ");
  if (running && !paused) return `Importing ${subject} again.`;
  return new Caveat(`${subject} will be imported again once the task ${running ? "is resumed" : "runs"}.`);
}

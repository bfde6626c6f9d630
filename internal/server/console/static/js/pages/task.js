// The frame around a task's tabs: its state, and the buttons that steer it.

import { actionButton, confirmed, toggleButton } from "../actions.js";
import { get, hasStatus, taskPath } from "../api.js";
import { h, patch } from "../dom.js";
import { span, splitList } from "../format.js";
import { forgetStates, live } from "../live.js";
import { route, taskLink } from "../route.js";
import { pause, resume, resyncTables, start, stop } from "../steer.js";
import { badge, empty, field, hasEnded, notice, stateBadge } from "../widgets.js";
import { inConsoleTerms } from "../wording.js";
import { badRowsTab } from "./bad-rows.js";
import { cutoverTab } from "./cutover.js";
import { diagnosisTab } from "./diagnosis.js";
import { editTab } from "./edit.js";
import { failoverTab } from "./failover.js";
import { logsTab } from "./logs.js";
import { runningTab } from "./running.js";
import { settingsTab } from "./settings.js";
import { removeTask, resetTask } from "./start-over.js";
import { tablesTab } from "./tables.js";
import { verifyTab } from "./verify.js";

/** @type {Map<string, [label: string, view: (name: string, signal: AbortSignal, server: Api.Server) => HTMLElement]>} */
const tabs = new Map([
  ["running", ["Running Information", runningTab]],
  ["tables", ["Tables", tablesTab]],
  ["diagnosis", ["Diagnosis", diagnosisTab]],
  ["logs", ["Logs", logsTab]],
  ["failover", ["Failover", failoverTab]],
  ["bad-rows", ["Bad rows", badRowsTab]],
  ["verify", ["Verify", verifyTab]],
  ["settings", ["Settings", settingsTab]],
  ["edit", ["Edit", editTab]],
  ["cutover", ["Cut-over", cutoverTab]],
]);

/** The last status stays in the heading while the next tab loads. @type {Api.Status | undefined} */
let last;

/** @param {string} name */
async function resync(name) {
  const tables = h("input", { required: true, placeholder: "orders, customers", pattern: ".*[^, ].*" });
  const asked = field("Tables", tables, "Their rows in the sink are replaced with the source's.");
  if (!(await confirmed("Import tables again", "Resync", asked))) return undefined;
  return resyncTables(name, splitList(tables.value));
}

/** @param {Api.Status} status @param {Api.Server} server */
function controls({ name, state, paused, willRetry }, server) {
  const atRest = hasEnded({ state }) && !willRetry;
  return h(
    "div",
    "row",
    toggleButton("pause", paused ? "Resume" : "Pause", () => (paused ? resume : pause)(name)),
    !server.single && toggleButton("run", atRest ? "Start" : "Stop", () => (atRest ? start : stop)(name)),
    actionButton("Resync", () => resync(name)),
    !server.single &&
      (atRest || state === "failed") &&
      actionButton("Reset", () => resetTask(name, willRetry), "caution"),
    !server.single && actionButton("Remove", () => removeTask(name), "caution"),
  );
}

/** An error may have lines for every table, so it scrolls by itself. @param {string} text */
const cause = (text) => h("div", "cause", inConsoleTerms(text));

/** Returns nothing if the server has no such task. @param {string} name @returns {Promise<Api.Status | undefined>} */
const statusOf = (name) =>
  get(taskPath(name)).catch((error) => (hasStatus(error, 404) ? undefined : Promise.reject(error)));

/** Says what the state alone does not. @param {Api.Status} status @param {Api.Server} server */
function notices({ name, state, error, retrying, willRetry, paused, silentSeconds, notCopied }, server) {
  const next = willRetry
    ? ["The server tries it again until you stop it. ", actionButton("Try now", () => start(name))]
    : "It is stopped: the server does not try it again.";
  return [
    error && notice("bad", cause(error), state === "failed" && !server.single && h("p", "", next)),
    retrying && notice("warn", cause(`Trying again after: ${retrying}`)),
    ...(notCopied ?? []).map(({ where, what, fix }) =>
      notice("warn", cause(`Not copied: ${where}: ${what}\n  fix: ${fix}`)),
    ),
    paused &&
      state !== "paused" &&
      notice(
        "warn",
        hasEnded({ state }) ? "Its next run starts paused." : "Not paused yet: writes may still be in flight.",
      ),
    silentSeconds
      ? notice("warn", `The task has not reported for ${span(silentSeconds)}, so these figures are old.`)
      : null,
  ];
}

/** @param {string} name @param {Api.Status | undefined} status @param {Api.Server} server */
function heading(name, status, server) {
  const title = h("h1", "", h("a", { class: "crumb", href: "#/" }, "Tasks"), name);
  if (!status) return title;
  const { source, sink, mode, nodes } = status;
  const facts = [source && `${source} → ${sink}`, mode, server.cluster && nodes?.length && `on ${nodes.join(", ")}`];
  return [
    h(
      "div",
      "row spread",
      h("div", "", h("div", "row", title, stateBadge(status.state)), h("small", "", facts.filter(Boolean).join(" · "))),
      controls(status, server),
    ),
    notices(status, server),
  ];
}

/** @param {string} name @param {string} current @param {number | undefined} badRows @param {Api.Server} server */
function tabLinks(name, current, badRows, server) {
  const { start, end } = route().query;
  const offered = [...tabs].filter(([tab]) => tab !== "edit" || !server.single);
  return offered.map(([tab, [label]]) =>
    h(
      "a",
      { id: `tab-${tab}`, href: taskLink(name, tab, { start, end }), "aria-current": tab === current && "page" },
      label,
      tab === "bad-rows" && badRows ? badge(String(badRows), "bad") : null,
    ),
  );
}

/** @param {string} name @param {string} tab @param {Api.Server} server @param {AbortSignal} leaving */
export function taskPage(name, tab, server, leaving) {
  const view = tabs.get(tab)?.[1];
  if (!view) return undefined;
  // Nothing may ask about a task that is being removed.
  const removing = new AbortController();
  addEventListener("removing", () => removing.abort(), { signal: leaving });
  const signal = AbortSignal.any([leaving, removing.signal]);

  const known = last?.name === name ? last : undefined;
  const head = h("div", "stack", heading(name, known, server));
  const nav = h("nav", { class: "tabs", "aria-label": "Task" }, tabLinks(name, tab, known?.badRows, server));
  const body = h("div");
  function forget() {
    last = undefined;
    forgetStates(head);
  }
  const failure = live(
    signal,
    1000,
    () => statusOf(name),
    (status) => {
      last = status;
      patch(head, heading(name, status, server));
      patch(nav, status && tabLinks(name, tab, status.badRows, server));
      body.hidden = !status;
      if (!status) return empty("This server has no such task", h("a", { href: "#/" }, "Go to the tasks"));
      if (!body.hasChildNodes()) body.append(view(name, signal, server));
      return null;
    },
    forget,
  );
  removing.signal.onabort = forget;
  return h("div", "stack task", head, nav, failure, body);
}

// The frame around a task's tabs: its state, and the buttons that steer it.

import { actionButton, confirmed } from "../actions.js";
import { get, post, remove, taskPath } from "../api.js";
import { h, patch } from "../dom.js";
import { span, splitList } from "../format.js";
import { live } from "../live.js";
import { go, route, taskLink } from "../route.js";
import { badge, field, hasEnded, notice, stateBadge } from "../widgets.js";
import { badRowsTab } from "./bad-rows.js";
import { diagnosisTab } from "./diagnosis.js";
import { failoverTab } from "./failover.js";
import { logsTab } from "./logs.js";
import { runningTab } from "./running.js";
import { settingsTab } from "./settings.js";
import { tablesTab } from "./tables.js";
import { verifyTab } from "./verify.js";

/** @type {Map<string, [label: string, view: (name: string, signal: AbortSignal) => HTMLElement]>} */
const tabs = new Map([
  ["running", ["Running Information", runningTab]],
  ["tables", ["Tables", tablesTab]],
  ["diagnosis", ["Diagnosis", diagnosisTab]],
  ["logs", ["Logs", logsTab]],
  ["failover", ["Failover", failoverTab]],
  ["bad-rows", ["Bad rows", badRowsTab]],
  ["verify", ["Verify", verifyTab]],
  ["settings", ["Settings", settingsTab]],
]);

/** The last status stays in the heading while the next tab loads. @type {Api.Status | undefined} */
let last;

/** @param {string} name */
async function resync(name) {
  const tables = h("input", { required: true, placeholder: "orders, customers", pattern: ".*[^, ].*" });
  const asked = field("Tables", tables, "Their rows in the sink are replaced with the source's.");
  if (!(await confirmed("Import tables again", "Resync", asked))) return undefined;
  await post(taskPath(name, "resync"), { tables: splitList(tables.value) });
  return `Resync of ${tables.value} requested.`;
}

/** @param {string} name */
async function removeTask(name) {
  const warning = h("p", "", "The task stops and leaves this server. The rows in the sink stay.");
  if (!(await confirmed(`Remove ${name}?`, "Remove", warning))) return undefined;
  dispatchEvent(new Event("removing"));
  await remove(taskPath(name)).finally(() => go("#/"));
  return `Removed ${name}.`;
}

/** @param {Api.Status} status @param {Api.Server} server */
function controls({ name, state, paused }, server) {
  /** @param {string} label @param {string} done */
  const steer = (label, done) =>
    actionButton(label, () => post(taskPath(name, label.toLowerCase())).then(() => `${done} ${name}.`));
  const ended = hasEnded({ state });
  return h(
    "div",
    "row",
    paused ? steer("Resume", "Resumed") : steer("Pause", "Paused"),
    !server.single && (ended ? steer("Start", "Started") : steer("Stop", "Stopped")),
    actionButton("Resync", () => resync(name)),
    !server.single && actionButton("Remove", () => removeTask(name), "caution"),
  );
}

/** @param {string} name @param {Api.Status | undefined} status @param {Api.Server} server */
function heading(name, status, server) {
  const title = h("h1", "", h("a", { class: "crumb", href: "#/" }, "Tasks"), name);
  if (!status) return title;
  const { source, sink, mode, nodes, error, silentSeconds } = status;
  const facts = [source && `${source} → ${sink}`, mode, server.cluster && nodes?.length && `on ${nodes.join(", ")}`];
  return [
    h(
      "div",
      "row spread",
      h("div", "", h("div", "row", title, stateBadge(status.state)), h("small", "", facts.filter(Boolean).join(" · "))),
      controls(status, server),
    ),
    error && notice("bad", error),
    silentSeconds
      ? notice("warn", `The task has not reported for ${span(silentSeconds)}, so these figures are old.`)
      : null,
  ];
}

/** @param {string} name @param {string} current @param {number | undefined} badRows */
function tabLinks(name, current, badRows) {
  const { start, end } = route().query;
  return [...tabs].map(([tab, [label]]) =>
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
  const nav = h("nav", { class: "tabs", "aria-label": "Task" }, tabLinks(name, tab, known?.badRows));
  const body = h("div");
  const failure = live(
    signal,
    1000,
    () => get(taskPath(name)),
    (/** @type {Api.Status} */ status) => {
      last = status;
      patch(head, heading(name, status, server));
      patch(nav, tabLinks(name, tab, status.badRows));
      if (!body.hasChildNodes()) body.append(view(name, signal));
      return null;
    },
  );
  return h("div", "stack", head, nav, failure, body);
}

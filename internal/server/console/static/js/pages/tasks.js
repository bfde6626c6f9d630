import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { counted, span, whole } from "../format.js";
import { live, refresh } from "../live.js";
import { linkWith, route, taskLink } from "../route.js";
import { badge, empty, hasEnded, stateBadge, table } from "../widgets.js";
import { inConsoleTerms } from "../wording.js";

/** @param {Api.Listed} task */
function sparkline(task) {
  const values = (task.sparkline ?? []).map((value) => value ?? 0);
  if (values.length < 2) return h("span", "muted", "–");
  const peak = Math.max(...values);
  // Noise far below a second should look flat.
  const top = Math.max(1, peak);
  const points = values.map((value, i) => `${(120 * i) / (values.length - 1)},${26 - (24 * value) / top}`).join(" ");
  return svg(
    "svg",
    { class: "sparkline", viewBox: "0 0 120 28", role: "img", "aria-label": `Latency, at most ${span(peak)}` },
    svg("polygon", { points: `0,28 ${points} 120,28` }),
    svg("polyline", { points }),
  );
}

/** @param {Api.Listed} task */
function topFinding({ name, error, retrying, finding, badRows }) {
  const cause = error ?? retrying;
  if (cause)
    return h(
      "a",
      { class: "finding-link", href: taskLink(name, "logs") },
      badge("error", "bad"),
      " ",
      inConsoleTerms(cause),
    );
  if (!finding) return !badRows && h("span", "muted", "No finding");
  return h(
    "a",
    { class: "finding-link", href: taskLink(name, "diagnosis") },
    badge(finding.cause, "warn"),
    " ",
    finding.summary,
  );
}

/** @param {Api.Listed} task */
const badRowsLink = ({ name, badRows }) =>
  badRows ? h("a", { href: taskLink(name, "bad-rows") }, badge(counted(badRows, "bad row"), "warn")) : null;

/** @param {Api.Listed[]} all */
function listing(all) {
  if (all.length === 0) {
    return empty(
      "No tasks yet",
      h("a", { href: "#/new" }, "Create one"),
      ", or hand in a file with ",
      h("code", "", "millrace submit"),
      ".",
    );
  }
  const search = (route().query.q ?? "").toLowerCase();
  const tasks = all.filter((task) =>
    [task.name, task.state, task.source, task.sink].join(" ").toLowerCase().includes(search),
  );
  if (tasks.length === 0) return empty("No task matches", "The filter looks at names, states and URLs.");
  const states = [...Map.groupBy(all, (task) => task.state)].map(([state, group]) => `${group.length} ${state}`);
  /** @param {Api.Listed} task */
  const title = (task) => [
    h("a", { class: "name", href: taskLink(task.name) }, task.name),
    task.source && h("small", "", task.source),
    task.sink && h("small", "", `→\u00a0${task.sink}`),
  ];
  return [
    h("p", "muted", `${counted(all.length, "task")}: ${states.join(", ")}`),
    h(
      "div",
      "card tasks",
      table(tasks, (task) => task.name, [
        ["Task", title],
        ["State", (task) => stateBadge(task.state), "tight"],
        ["Latency", (task) => (hasEnded(task) ? "–" : span(task.latencySeconds)), "number"],
        ["Recent latency", sparkline, "tight"],
        ["Rows/s", (task) => whole(task.rate), "number"],
        ["Rows applied", (task) => whole(task.rowsApplied), "number"],
        ["Top finding", (task) => [topFinding(task), badRowsLink(task)]],
      ]),
    ),
  ];
}

/** @param {Api.Server} server @param {AbortSignal} signal */
export function tasksPage(server, signal) {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter tasks",
    value: route().query.q,
  });
  filter.oninput = () => {
    history.replaceState(null, "", linkWith({ q: filter.value }));
    refresh();
  };
  const create = !server.single && h("a", { class: "button primary", href: "#/new" }, "New task");
  return h(
    "div",
    "stack",
    h("div", "row spread", h("h1", "", "Tasks"), h("div", "row", filter, create)),
    live(signal, 2000, () => get("tasks"), listing),
  );
}

import { get, taskPath } from "../api.js";
import { historyCharts, specs } from "../charts.js";
import { h, patch } from "../dom.js";
import { bytes, counted, moment, percent, span, whole } from "../format.js";
import { live } from "../live.js";
import { rangePicker } from "../range.js";
import { go, route, taskLink } from "../route.js";
import { badge, bar, card, empty, hasEnded, importBar, notice, stateBadge, table } from "../widgets.js";
import { pipeline } from "./pipeline.js";

/** The bottleneck and the finding on this page are of the recent past, whatever the charts show. */
const recent = "1m";
const diagnoseEvery = 4000;
const listedImports = 5;
const notRunning = "not measured while the task is not running";

/** @param {string} label @param {string} figure @param {string} detail */
function tile(label, figure, detail) {
  return h(
    "div",
    { class: "card tile", "data-key": label },
    h("h2", "", label),
    h("p", "figure", figure),
    h("small", "", detail),
  );
}

/** @param {Api.Status} status */
function backlogTile(status) {
  const { backlogBytes, catchUpSeconds, retentionLeftSeconds, noRetention } = status;
  if (hasEnded(status)) return tile("Backlog", "–", notRunning);
  const expiry = retentionLeftSeconds === null ? "" : ` · log kept ${span(Math.max(0, retentionLeftSeconds))} more`;
  const retention = noRetention ? " · the source retains no log" : expiry;
  if (backlogBytes === null) return tile("Backlog", "–", `not known now${retention}`);
  const gain = catchUpSeconds === null ? "not gaining on the source" : `caught up in ${span(catchUpSeconds)}`;
  const importing = status.import?.some((each) => !each.done);
  const outlook = importing ? "of changes, besides the import" : backlogBytes > 0 ? gain : "nothing waits";
  return tile("Backlog", bytes(backlogBytes), outlook + retention);
}

/** @param {Api.Store} store */
function storeCard(store) {
  const notes = [
    store.full && badge("full", "warn"),
    !store.reading && badge("not connected", "warn"),
    store.tasks > 1 ? ` shared by ${counted(store.tasks, "task")}` : " the local copy of the source's log",
  ];
  return card(
    "Store",
    notes,
    table([store], () => "store", [
      ["Behind the source", (each) => (each.reading || each.latencySeconds > 0 ? span(each.latencySeconds) : "–")],
      ["Size", (each) => `${bytes(each.bytes)} of ${bytes(each.maxBytes)}`],
      ["Oldest position", (each) => each.oldest || "–"],
      ["Oldest change", (each) => (each.oldestTime ? moment(each.oldestTime) : "–")],
      ["Slowest task", (each) => each.slowest ?? "–"],
    ]),
  );
}

/** @param {Api.Status} status @param {Api.Figures | undefined} figures */
function tiles(status, figures) {
  const { source, queue, sink } = status.latency;
  return h(
    "div",
    "tiles",
    hasEnded(status)
      ? tile("Latency", "–", notRunning)
      : tile(
          "Latency",
          span(status.latencySeconds),
          `source ${span(source)} · queues ${span(queue)} · sink ${span(sink)}`,
        ),
    tile(
      "Rows per second",
      whole(figures?.sink.rps ?? 0),
      status.startedAt ? `started ${moment(status.startedAt)}` : "not started",
    ),
    tile("Rows applied", whole(status.rowsApplied), status.position ? `at ${status.position}` : "no position yet"),
    backlogTile(status),
  );
}

/** @param {Api.Figures} figures */
function windowWait({ windowWait: { seconds, readerSeconds, writerSeconds } }) {
  /** @param {string} side @param {string} meaning @param {number} waited */
  const line = (side, meaning, waited) =>
    h(
      "div",
      "",
      h(
        "div",
        "row spread",
        h("span", "", h("strong", "", side), ` ${meaning}`),
        h("strong", "", waited < 100 ? span(waited) : `${whole(waited)} s`),
      ),
      bar(waited, seconds, `${side} wait`),
    );
  return card(
    "Window wait time",
    `last ${whole(seconds)} s`,
    h(
      "div",
      "stack",
      line("Reader", "waited for the source", readerSeconds),
      line("Writer", "kept changes waiting", writerSeconds),
      h("small", "", "While the task is behind, the longer wait names the slow side. An idle source counts too."),
    ),
  );
}

/** @param {string} title @param {string} heading @param {Api.Traffic[]} list */
function traffic(title, heading, list) {
  const sum = list.reduce((total, each) => total + each.recentBytes, 0);
  return card(
    title,
    null,
    list.length === 0
      ? h("p", "muted", "Nothing has been read yet.")
      : table(list, (each) => each.name, [
          [heading, (each) => each.name],
          ["Recent share", (each) => bar(each.recentBytes, sum, `Share of ${each.name}`), "share"],
          ["Last 5 min", (each) => bytes(each.recentBytes), "number"],
          ["Total", (each) => bytes(each.totalBytes), "number"],
        ]),
  );
}

/** Shows the imports that are under way, or else the largest. @param {string} name @param {Api.TableProgress[]} tables */
function importProgress(name, tables) {
  const done = tables.filter((each) => each.done).length;
  const first = tables.toSorted((a, b) => Number(a.done) - Number(b.done) || b.rows - a.rows).slice(0, listedImports);
  const all = h("a", { href: taskLink(name, "tables", { sort: "import" }) }, "All tables");
  return card(
    "Import",
    [`${whole(done)} of ${counted(tables.length, "table")} done · `, all],
    table(first, (each) => each.table, [
      ["Table", (each) => each.table],
      ["Rows", importBar, "half"],
    ]),
  );
}

/** @param {Api.NodeShare[]} nodes */
function nodesCard(nodes) {
  return card(
    "Nodes",
    null,
    table(nodes, (each) => each.node, [
      ["Node", (each) => each.node],
      ["State", (each) => stateBadge(each.state)],
      ["Latency", (each) => span(each.latencySeconds), "number"],
      ["Rows/s", (each) => whole(each.rate), "number"],
      ["Rows applied", (each) => whole(each.rowsApplied), "number"],
      ["CPU", (each) => percent(each.cpuPercent), "number"],
      ["Partitions", (each) => each.partitions?.join(", ")],
    ]),
  );
}

/** @param {Api.Figures} figures */
function culprits({ source, sink, dispatcher }) {
  const [filtered, routes, keys] = [source.filtered ?? [], sink.slowRoutes ?? [], dispatcher.hotKeys ?? []];
  return [
    filtered.length > 0 && traffic("Traffic of tables outside the task", "Table", filtered),
    routes.length > 0 &&
      card(
        "Tables that take the most write time",
        "latest sample",
        table(routes, (each) => each.table, [
          ["Table", (each) => each.table],
          ["Rows", (each) => whole(each.rows), "number"],
          ["Time", (each) => span(each.seconds), "number"],
        ]),
      ),
    keys.length > 0 &&
      card(
        "Hot keys",
        "latest sample",
        table(keys, (each) => each.table + each.key, [
          ["Table", (each) => each.table],
          ["Key", (each) => each.key],
          ["Changes", (each) => whole(each.depth), "number"],
        ]),
      ),
  ];
}

/**
 * A cause on the source, such as a burst of changes, may pile up before a later stage. That stage gets the mark.
 * @param {Api.Diagnosis} diagnosis
 */
function slowStage({ bottleneck, pref }) {
  if (bottleneck !== "source") return bottleneck;
  if (pref.sinkBlock) return "sink";
  return pref.dispatcherBlock ? "dispatcher" : bottleneck;
}

/** @param {string} name @param {Api.Status} status @param {Api.Metrics} metrics @param {Api.Diagnosis} diagnosis */
function overview(name, status, metrics, diagnosis) {
  const ended = hasEnded(status);
  const figures = metrics.sample ? metrics : undefined;
  const finding = diagnosis.findings?.[0];
  const more = h("a", { href: taskLink(name, "diagnosis", { from: recent }) }, "See the diagnosis");
  const importing = status.import?.some((each) => !each.done);
  return [
    finding && notice("warn", badge(finding.cause, "warn"), ` ${finding.summary}. `, more),
    tiles(status, ended ? undefined : figures),
    importing && importProgress(name, status.import ?? []),
    !figures && empty("No figures yet", "They appear a moment after the task starts."),
    figures && ended && notice("plain", `The task is not running. These figures are from ${moment(figures.time)}.`),
    figures && pipeline(figures, slowStage(diagnosis)),
    !ended && status.store && storeCard(status.store),
    figures &&
      h(
        "div",
        "columns",
        windowWait(figures),
        traffic("Bytes per reader", "Reader or partition", figures.source.readers ?? []),
      ),
    status.perNode && nodesCard(status.perNode),
  ];
}

/** @param {string} name @param {AbortSignal} signal */
export function runningTab(name, signal) {
  /** @type {{at: number, report: Api.Diagnosis} | undefined} */
  let diagnosed;
  /** @returns {Promise<Api.Diagnosis>} */
  async function diagnosis() {
    if (!diagnosed || Date.now() - diagnosed.at > diagnoseEvery) {
      diagnosed = { at: Date.now(), report: await get(taskPath(name, "diagnose"), { start: recent }) };
    }
    return diagnosed.report;
  }
  /** @returns {Promise<[Api.Status, Api.Metrics, Api.Diagnosis]>} */
  const load = () => Promise.all([get(taskPath(name)), get(taskPath(name, "metrics")), diagnosis()]);

  // What comes and goes stands below the charts, so that they do not move under the pointer.
  const details = h("div", "columns");
  const top = live(signal, 1000, load, ([status, metrics, report]) => {
    const imported = status.import?.length && status.import.every((each) => each.done) ? status.import : undefined;
    patch(details, imported && importProgress(name, imported), metrics.sample && culprits(metrics));
    return overview(name, status, metrics, report);
  });
  const { charts, marks } = historyCharts(name, signal, Object.values(specs), (from, to) =>
    go(taskLink(name, "diagnosis", { ...route().query, from, to })),
  );
  const toolbar = h(
    "div",
    "row spread",
    h("span", "muted", "Drag over a chart to diagnose that window."),
    rangePicker(signal),
  );
  return h("div", "stack", top, toolbar, charts, marks, details);
}

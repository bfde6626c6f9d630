import { actionButton } from "../actions.js";
import { download, get, post, queryText, taskPath } from "../api.js";
import { historyCharts, specs } from "../charts.js";
import { h } from "../dom.js";
import { bytes, counted, moment, plain, short } from "../format.js";
import { live } from "../live.js";
import { pauseFor, range, rangePicker, timesForm } from "../range.js";
import { go, linkWith, route, taskLink } from "../route.js";
import { badge, card, empty, table } from "../widgets.js";
import { inConsoleTerms } from "../wording.js";

/** The window under diagnosis is the link's "from" and "to", or else all that the charts show. */
function diagnosed() {
  const { from, to } = route().query;
  return from ? { start: from, end: to } : range();
}

/** @param {string | undefined} from @param {string | undefined} to */
const select = (from, to) => go(linkWith({ from, to }));

/** @param {string} setting @param {Api.Suggestion["to"]} value */
const shown = (setting, value) => (/memory/i.test(setting) ? bytes(Number(value)) : String(value));

/** The browser's offset from UTC, spelled as in the server's sentences. @param {string} time */
function zone(time) {
  const parts = new Intl.DateTimeFormat("en", { timeZoneName: "longOffset" }).formatToParts(new Date(time));
  return parts.find(({ type }) => type === "timeZoneName")?.value.replace(/^GMT(\+00:00)?/, "UTC");
}

/** @param {string} name @param {Api.Diagnosis["window"]} window @param {string} cause @param {Api.Suggestion[]} suggestions */
function remedy(name, window, cause, suggestions) {
  async function apply() {
    // The page may be a minute old, so the server first repeats its advice against the present settings.
    /** @type {Api.Diagnosis} */
    const { findings } = await get(taskPath(name, "diagnose"), window);
    const advised = findings?.find((finding) => finding.cause === cause)?.suggest ?? [];
    if (!suggestions.every(({ setting, to }) => advised.some((now) => now.setting === setting && now.to === to))) {
      throw new Error("Nothing was changed, because this advice is out of date. The page now shows the present one.");
    }
    await post(taskPath(name, "set"), Object.fromEntries(suggestions.map(({ setting, to }) => [setting, String(to)])));
    return `Applied ${suggestions.map(({ setting, to }) => `${setting} = ${shown(setting, to)}`).join(", ")}.`;
  }
  const changes = suggestions.map(({ setting, from, to }) =>
    h("li", "", h("code", "", setting), ` ${shown(setting, from)} → `, h("strong", "", shown(setting, to))),
  );
  return h("div", "remedy row spread", h("ul", "", changes), actionButton("Apply", apply, "primary"));
}

/** @param {string} name @param {Api.Diagnosis["window"]} window @param {Api.Finding} finding */
function findingCard(name, window, { cause, summary, evidence, suggest, action }) {
  const { text, ...figures } = evidence ?? {};
  const rows = Object.entries(figures);
  return h(
    "article",
    { class: "card finding stack", "data-key": cause },
    h("h3", "", badge(cause, "warn"), " ", summary),
    h("dl", "", text ? [h("dt", "", "Evidence"), h("dd", "", plain(text))] : null, [
      h("dt", "", "Action"),
      h("dd", "", inConsoleTerms(action)),
    ]),
    suggest?.length ? remedy(name, window, cause, suggest) : null,
    rows.length > 0 &&
      h(
        "details",
        "",
        h("summary", "", "Figures"),
        table(rows, ([key]) => key, [
          ["Figure", ([key]) => key, "tight"],
          ["Value", ([, value]) => (typeof value === "number" ? short(value) : plain(value))],
        ]),
      ),
  );
}

/** @param {string} name @param {Api.Diagnosis} report */
function reportView(name, { bottleneck, verdict, findings, samples, window }) {
  const { start, end } = window;
  const selected = Boolean(route().query.from);
  const tools = h(
    "div",
    "row",
    timesForm("Choose window", diagnosed(), select),
    selected && h("a", { class: "button", href: linkWith({ start, end, from: undefined, to: undefined }) }, "Zoom in"),
    selected && h("a", { class: "button", href: linkWith({ from: undefined, to: undefined }) }, "Clear window"),
    h("a", { class: "button", href: taskLink(name, "logs", { start, end }) }, "Logs"),
    actionButton("Download bundle", () =>
      download(taskPath(name, "bundle") + queryText(window), `${name}-diagnosis.tar.gz`),
    ),
  );
  const side = bottleneck === "none" ? badge("no bottleneck", "good") : badge(`bottleneck: ${bottleneck}`, "bad");
  return [
    card(
      selected ? "Selected window" : "Whole range",
      tools,
      h("p", "verdict", samples > 0 && side, " ", inConsoleTerms(verdict)),
      h("small", "", `${moment(start)} to ${moment(end)} ${zone(end)} · ${counted(samples, "sample")}`),
    ),
    findings?.map((finding) => findingCard(name, window, finding)),
    !findings?.length &&
      (samples > 0
        ? empty("No findings", "No cause of delay was found in this window.")
        : empty("No samples in this window", "The task was not running then. Choose another window.")),
  ];
}

/** @param {string} name @param {AbortSignal} signal */
export function diagnosisTab(name, signal) {
  const { charts, marks } = historyCharts(name, signal, [specs.latency, specs.throughput], select);
  const report = live(
    signal,
    () => 2 * pauseFor(diagnosed()),
    () => get(taskPath(name, "diagnose"), diagnosed()),
    (/** @type {Api.Diagnosis} */ loaded) => reportView(name, loaded),
  );
  const toolbar = h(
    "div",
    "row spread",
    h("span", "muted", "Drag over a spike to diagnose that window."),
    rangePicker(signal),
  );
  return h("div", "stack", toolbar, charts, report, marks);
}

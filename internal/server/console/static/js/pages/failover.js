import { get, taskPath } from "../api.js";
import { h } from "../dom.js";
import { counted, instant, moment } from "../format.js";
import { live } from "../live.js";
import { taskLink } from "../route.js";
import { badge, card, empty, notice, table } from "../widgets.js";

const minute = 60_000;

/** @param {string} name @param {Api.Failover} event */
function linksAround(name, event) {
  const at = Date.parse(event.time);
  // The run that follows a death logs it, and may start hours later.
  const reported = Date.parse(event.restartedAt ?? event.time);
  const around = { start: instant(at - 5 * minute), end: instant(Math.max(at, reported) + minute) };
  return [
    h("a", { href: taskLink(name, "logs", around) }, "Logs"),
    " · ",
    h("a", { href: taskLink(name, "diagnosis", around) }, "Diagnosis"),
  ];
}

/** @param {string} name @param {Api.Failover[]} events */
function listing(name, events) {
  if (events.length === 0)
    return empty("No failovers", "A restart after an error, a panic, a kill or a lack of memory would show here.");
  const recent = events.filter((event) => Date.parse(event.time) > Date.now() - 10 * minute).length;
  /** @param {Api.Failover} event */
  const story = ({ message, stack, restartedAt }) => [
    h("div", "cause", message),
    restartedAt && h("small", "", `Started again at ${moment(restartedAt)}`),
    stack && h("details", "", h("summary", "", "Stack"), h("pre", "", stack)),
  ];
  return [
    recent > 1 && notice("warn", `${recent} failovers in the last 10 minutes. More than one counts as frequent.`),
    card(
      "Failovers",
      `${counted(events.length, "event")}, newest first`,
      table(
        events.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time)),
        (event) => event.time,
        [
          ["Time", (event) => moment(event.time), "tight"],
          ["Cause", (event) => badge(event.cause, event.cause === "move" ? "info" : "bad"), "tight"],
          ["What happened", story, "prose"],
          ["Around then", (event) => linksAround(name, event), "tight"],
        ],
      ),
    ),
  ];
}

/** @param {string} name @param {AbortSignal} signal */
export function failoverTab(name, signal) {
  /** @returns {Promise<Api.List<Api.Failover>>} */
  const load = () => get(taskPath(name, "failovers"));
  return h(
    "div",
    "long",
    live(signal, 3000, load, (events) => listing(name, events ?? [])),
  );
}

// A comparison runs on the server, which keeps its result. The link's "table" fills in the table to compare.

import { actionButton, confirmed, perform } from "../actions.js";
import { get, post, taskPath } from "../api.js";
import { h, submitted } from "../dom.js";
import { counted, literalPattern, moment, splitList, whole } from "../format.js";
import { live } from "../live.js";
import { route, taskLink } from "../route.js";
import { badge, bar, card, empty, notice, problemNotice, table } from "../widgets.js";

/** @param {Api.Counts} counts */
const differing = ({ changed, missing, extra }) => changed + missing + extra;

/** @param {Api.Report} report */
function verdict(report) {
  const compared = `${counted(report.rows, "row")} in ${counted(report.tables?.length ?? 0, "table")}`;
  if (report.identical) return notice("good", `Compared ${compared}: source and sink are identical there.`);
  const parts = [
    differing(report) > 0 && `${counted(differing(report), "different row")}`,
    report.misshapen > 0 && `${counted(report.misshapen, "table")} missing or of another shape`,
    report.unjudged > 0 && `${counted(report.unjudged, "row")} that could not be judged`,
    report.omitted > 0 && `${counted(report.omitted, "column")} that could not be compared`,
    report.expected > 0 && `${counted(report.expected, "row")} that the task lets differ`,
  ].filter(Boolean);
  const lag = report.behind && " The task stands still behind the source, so this may be mere lag.";
  return notice(
    differing(report) + report.misshapen > 0 ? "bad" : "warn",
    `Found ${parts.join(", ") || "tables that were not compared"}.`,
    lag,
  );
}

/** @param {Api.TableReport} report */
function outcome(report) {
  if (report.problem) return [badge("differs", "bad"), h("small", "", report.problem)];
  if (report.skipped) return [badge("skipped", "warn"), h("small", "", report.skipped)];
  if (differing(report) > 0) return badge("differs", "bad");
  if (report.unjudged + report.omitted + report.expected > 0) {
    const omissions = report.omittedColumns?.map(({ column, reason }) => h("small", "", `${column}: ${reason}`));
    return [badge("not all compared", "warn"), omissions];
  }
  return badge("identical", "good");
}

/** Tables that differ come first, and then those with no full verdict. @param {Api.TableReport} report */
function urgency(report) {
  if (report.problem || differing(report) > 0) return 2;
  return report.unjudged + report.omitted + report.expected > 0 ? 1 : 0;
}

/** @param {Api.Difference} row */
function detail({ values, columns, copies, reason }) {
  const shown = values?.map(({ column, source, sink }) => `${column}: source ${source}, sink ${sink}`) ?? columns;
  return [shown?.join("; "), copies && `${copies} copies`, reason].filter(Boolean).join(" · ");
}

/** @param {string} title @param {string} aside @param {Api.Report} report */
function reportView(title, aside, report) {
  const tables = (report.tables ?? []).toSorted((a, b) => urgency(b) - urgency(a));
  const rows = tables.flatMap((each) =>
    [...(each.differences ?? []), ...(each.unjudgedRows ?? [])].map((row) => ({ ...row, table: each.table })),
  );
  return h(
    "div",
    "stack stacked",
    verdict(report),
    card(
      title,
      aside,
      table(tables, (each) => each.table, [
        ["Table", (each) => each.table, "share"],
        ["Result", outcome],
        ["Rows", (each) => whole(each.rows), "number"],
        ["Changed", (each) => whole(each.changed), "number"],
        ["Missing", (each) => whole(each.missing), "number"],
        ["Extra", (each) => whole(each.extra), "number"],
        ["Unjudged", (each) => whole(each.unjudged), "number"],
      ]),
    ),
    rows.length > 0 &&
      card(
        "Rows that differ",
        rows.length < differing(report) + report.unjudged && "the first of each table",
        table(rows, (row) => row.table + row.key, [
          ["Table", (row) => row.table],
          ["Key", (row) => row.key],
          ["Kind", (row) => badge(row.kind, "warn")],
          ["Detail", detail],
        ]),
      ),
  );
}

/** @param {string} name @param {Api.Mending} mending */
function repairNotice(name, { table: mended, written, deleted, setAside, imported, refused, confirmed: isRight }) {
  const title = h("strong", "", mended);
  if (refused) return [notice("bad", title, " was not repaired."), problemNotice(refused)];
  const counts = `wrote ${counted(written, "row")}, deleted ${whole(deleted)}`;
  if (setAside) {
    const link = h("a", { href: taskLink(name, "bad-rows") }, "Bad rows");
    return notice("bad", title, `: the sink refused ${counted(setAside, "row")}; ${counts}. See `, link, ".");
  }
  if (isRight) return notice("info", title, imported ? ` was reloaded, since ${imported}.` : `: ${counts}.`);
  return notice(
    "warn",
    title,
    ` is not repaired yet: ${imported ? `a reload was requested, since ${imported}` : counts}.`,
  );
}

/** @param {Api.VerifyRequest} request */
function scope({ tables, exclude }) {
  return `${tables?.join(", ") || "all tables"}${exclude ? ` except ${exclude.join(", ")}` : ""}`;
}

/** @param {string} name @param {Api.Verified} result @param {string} aside */
function resultView(name, result, aside) {
  const { after, repairError, repairs = [] } = result;
  // The second comparison covers only the tables that differed.
  const unsure = (result.tables ?? []).filter((each) => urgency(each) === 1).length;
  return [
    repairError && notice("bad", `The repair failed: ${repairError}`),
    ...repairs.map((mending) => repairNotice(name, mending)),
    after && unsure > 0 && notice("warn", `${counted(unsure, "other table")} could not be compared in full.`),
    after && reportView("After the repair", aside, after),
    after
      ? h("details", "", h("summary", "", "Before the repair"), reportView("Tables", "", result))
      : reportView("Tables", aside, result),
  ];
}

/** @param {string} name @param {Api.Verification} verification */
function progressView(name, { request, repairing, startedAt = "", progress }) {
  const { tables, tablesDone, rows, current } = progress;
  const figures = `${whole(tablesDone)} of ${counted(tables, "table")} done, ${counted(rows, "row")} read`;
  return card(
    repairing ? "Repairing" : "Comparing",
    actionButton("Cancel", () => post(taskPath(name, "verification/cancel"))),
    h("p", "", tables > 0 ? figures : "Listing the tables", current && `. Now at ${current.join(", ")}`, "."),
    bar(tablesDone, tables, "Tables done"),
    h("small", "", `${scope(request)} · since ${moment(startedAt)} · it goes on if you leave this page`),
  );
}

/** Says why a verification has no result. @param {Api.Verification} verification */
function noResultNotice({ state, request, error, repairing, startedAt = "", endedAt = "" }) {
  const subject = `The comparison of ${scope(request)}`;
  if (state === "failed") return notice("bad", `${subject} failed at ${moment(endedAt)}: ${error}`);
  if (state === "interrupted") {
    const cutOff = `${subject} began at ${moment(startedAt)}, and was cut off by a restart of the server.`;
    return notice("warn", cutOff, request.repair && " Its repair may have begun.");
  }
  const repair = repairing && " Its repair had begun, and a running task finishes a repair that it has taken.";
  return notice("warn", `${subject} was canceled at ${moment(endedAt)}, and has no result.`, repair);
}

/** @param {string} name @param {Api.Verification} verification @returns {import("../dom.js").Child} */
function verificationView(name, verification) {
  const { state, request, result, previous, endedAt = "" } = verification;
  if (state === "none")
    return empty("Not compared yet", "Verify reads every row of the source and the sink. The task can keep running.");
  if (state === "running") return progressView(name, verification);
  if (result) return resultView(name, result, `${scope(request)} · ${moment(endedAt)}`);
  const earlier = previous && h("summary", "", `The earlier result, of ${moment(previous.endedAt ?? "")}`);
  return [noResultNotice(verification), previous && h("details", "", earlier, verificationView(name, previous))];
}

/** @param {string} name @param {AbortSignal} signal */
export function verifyTab(name, signal) {
  const tables = h("input", {
    placeholder: "All tables, or orders, order_*",
    "aria-label": "Tables to compare",
    size: 32,
  });
  function followLink() {
    tables.value = literalPattern(route().query.table ?? "");
  }
  addEventListener("hashchange", followLink, { signal });
  followLink();

  let running = false;
  /** @param {Api.Verification} verification */
  function show(verification) {
    running = verification.state === "running";
    return verificationView(name, verification);
  }
  /** @param {{repair: boolean}} options */
  const start = (options) => post(taskPath(name, "verification"), { ...options, tables: splitList(tables.value) });
  async function repair() {
    const warning = h(
      "p",
      "",
      `In ${scope({ tables: splitList(tables.value) })}, rows that differ are overwritten with the source's, `,
      "and extra rows are deleted from the sink.",
    );
    if (await confirmed("Repair the sink?", "Repair", warning)) await start({ repair: true });
  }
  const form = h(
    "form",
    { class: "row", onsubmit: submitted((self) => perform(self, () => start({ repair: false }))) },
    tables,
    h("button", "primary", "Compare"),
    actionButton("Compare and repair", repair),
  );
  const load = () => get(taskPath(name, "verification"));
  return h(
    "div",
    "stack",
    form,
    live(signal, () => (running ? 500 : 5000), load, show),
  );
}

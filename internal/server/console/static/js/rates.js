// Works out each table's rows per second from successive statuses, which hold only totals.

/** A rate is the average over about this many seconds. */
export const rateSeconds = 10;

/** Returns a function that takes each new status. It returns the rates by table, or nothing until it has seen two. */
export function rateMeter() {
  /** @type {{at: number, rows: Map<string, number>}[]} */
  let readings = [];
  /** @type {string | undefined} */
  let run;

  /** @param {Api.Status} status */
  return (status) => {
    const at = Date.parse(status.updatedAt ?? "") / 1000;
    const rows = new Map(status.tables?.map((each) => [each.table, each.rowsApplied]));
    // The totals start again with each run. A distributed task has a run on each node, and its start times say nothing.
    const started = status.perNode ? status.nodes?.join() : status.startedAt;
    if (started !== run) readings = [];
    run = started;
    readings = readings.filter((reading) => reading.at < at && reading.at >= at - rateSeconds);
    const oldest = readings[0];
    readings.push({ at, rows });
    if (!oldest) return undefined;
    /** @param {string} table @param {number} total */
    const rate = (table, total) => Math.max(0, total - (oldest.rows.get(table) ?? 0)) / (at - oldest.at);
    return new Map([...rows].map(([table, total]) => [table, rate(table, total)]));
  };
}

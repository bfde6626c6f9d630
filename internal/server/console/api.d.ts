// The JSON of the HTTP API, as far as the console reads it. Go writes an empty list as null, or leaves it out.

declare namespace Api {
  type List<T> = T[] | null;
  type Value = string | number | boolean;

  interface Server {
    version: string;
    address: string;
    single: boolean;
    cluster: boolean;
    sources: string[];
    sinks: string[];
    drivers: Driver[];
  }
  interface Driver {
    title: string;
    schemes: string[];
    source: boolean;
    sink: boolean;
    example: string;
    path: boolean;
    login: boolean;
    plans: boolean;
  }
  interface Problem {
    where: string;
    what: string;
    fix?: string;
    warning?: boolean;
  }
  interface Failure {
    error?: string;
    problems?: List<Problem>;
  }
  interface File {
    text: string;
    secrets: List<string>;
    revision?: string;
  }
  interface Draft {
    text: string;
    secrets?: Record<string, string>;
    revision?: string;
    checkpoint?: string;
    dryRun?: boolean;
  }
  interface Saved {
    name: string;
    stored: boolean;
    stopped?: boolean;
    question?: string;
    problems?: Problem[];
  }
  interface Cutover {
    sql: string;
    byHand: List<string>;
    grants: List<string>;
    appliedAt?: string;
    heldSeconds?: number;
    rowsVerified?: number;
    reverse?: string;
    unchecked?: string;
  }
  interface Latency {
    total: number;
    source: number;
    queue: number;
    sink: number;
  }
  interface TableStatus {
    table: string;
    state: string;
    rowsApplied: number;
    latencySeconds: number;
  }
  interface TableProgress {
    table: string;
    rows: number;
    estimate: number;
    done: boolean;
  }
  interface Store {
    bytes: number;
    maxBytes: number;
    oldest: string;
    oldestTime?: string;
    latencySeconds: number;
    reading: boolean;
    holdsBacklog: boolean;
    full?: string;
    tasks: number;
    slowest?: string;
  }
  interface NodeShare {
    node: string;
    state: string;
    latencySeconds: number;
    rowsApplied: number;
    rate: number;
    cpuPercent: number;
    partitions?: List<string>;
  }

  interface Status {
    name: string;
    state: string;
    latencySeconds: number;
    latency: Latency;
    rowsApplied: number;
    rowsRead: number;
    position?: string;
    backlogBytes: number | null;
    catchUpSeconds: number | null;
    retentionLeftSeconds: number | null;
    noRetention?: boolean;
    store?: Store;
    import?: TableProgress[];
    tables?: TableStatus[];
    transactionsInParts?: string;
    source?: string;
    sink?: string;
    mode?: string;
    badRows?: number;
    paused?: boolean;
    error?: string;
    retrying?: string;
    willRetry?: boolean;
    startedAt?: string;
    updatedAt?: string;
    silentSeconds?: number;
    notCopied?: List<Problem>;
    nodes?: List<string>;
    perNode?: NodeShare[];
  }
  interface Started {
    done: "started" | "starting" | "unchanged" | "finished" | "failed";
    state: string;
    rowsApplied: number;
    error?: string;
  }
  interface Paused {
    paused: boolean;
    state: string;
    inFlight?: boolean;
  }
  interface Resynced {
    running: boolean;
    paused?: boolean;
    tables: List<string>;
  }
  interface Listed extends Status {
    rate: number;
    sparkline: List<number | null>;
    finding?: { cause: string; summary: string };
  }

  interface Traffic {
    name: string;
    totalBytes: number;
    recentBytes: number;
  }
  interface Fill {
    batches: number;
    records: number;
  }
  interface Figures {
    time: string;
    source: { rps: number; tps: number; bytesPerSecond: number; readers: List<Traffic>; filtered: List<Traffic> };
    sink: {
      rps: number;
      tps: number;
      activeThreads: number;
      maxThreads: number;
      busyShare: number;
      writeConsumeMs: number;
      slowRoutes: List<{ table: string; rows: number; seconds: number }>;
    };
    dispatcher: { mergeRatio: number; hotKeys: List<{ table: string; key: string; depth: number }> };
    process: { heapBytes: number; noHeapBytes: number; limitBytes: number; cpuPercent: number };
    windowWait: { seconds: number; readerSeconds: number; writerSeconds: number };
    sample: {
      readQ: Fill;
      bridge: Fill;
      dispatcher: { held: number };
      source: { bufferedBytes: number };
      settings: { ReadQueueSize: number; BridgeQueueSize: number; MaxRecordCapacity: number; MemoryBound: number };
    };
  }
  type Metrics = Figures | { sample?: undefined };

  interface Mark {
    time: string;
    kind: string;
    text: string;
  }
  interface Series {
    start: string;
    end: string;
    step: number;
    time: List<number>;
    lines: Record<string, List<number | null> | undefined>;
    marks: List<Mark>;
  }

  interface Suggestion {
    setting: string;
    from: Value;
    to: Value;
  }
  interface Finding {
    cause: string;
    summary: string;
    evidence: Record<string, unknown> | null;
    suggest: List<Suggestion>;
    action: string;
  }
  interface Diagnosis {
    bottleneck: string;
    pref: { dispatcherBlock: boolean; sinkBlock: boolean };
    verdict: string;
    findings: List<Finding>;
    samples: number;
    window: { start: string; end: string };
  }

  interface LogEntry {
    time: string;
    level: string;
    msg: string;
    fields?: Record<string, unknown>;
  }
  interface Failover {
    time: string;
    cause: string;
    message: string;
    stack?: string;
    restartedAt?: string;
  }
  interface BadRow {
    id: number;
    table: string;
    key: string;
    position: string;
    error: string;
    state: string;
    note?: string;
    keptAt: string;
    values?: Record<string, unknown>;
  }

  interface Setting {
    setting: string;
    kind: string;
    accepts: string;
    choices?: List<string>;
    meaning: string;
    basic: boolean;
  }
  interface Current {
    setting: string;
    value: Value;
    origin: string;
  }
  interface Settings {
    running: boolean;
    settings: Current[];
  }

  interface Counts {
    rows: number;
    changed: number;
    missing: number;
    extra: number;
    unjudged: number;
    expected: number;
    omitted: number;
    misshapen: number;
  }
  interface ColumnValues {
    column: string;
    source: string;
    sink: string;
  }
  interface Difference {
    kind: string;
    key: string;
    columns?: string[];
    values?: ColumnValues[];
    copies?: number;
    reason?: string;
  }
  interface TableReport extends Counts {
    table: string;
    problem?: string;
    skipped?: string;
    omittedColumns?: { column: string; reason: string }[];
    differences: List<Difference>;
    unjudgedRows: List<Difference>;
  }
  interface Report extends Counts {
    identical: boolean;
    behind: boolean;
    tables: List<TableReport>;
  }
  interface Mending {
    table: string;
    written: number;
    deleted: number;
    setAside?: number;
    imported?: string;
    refused?: Problem;
    confirmed: boolean;
  }
  interface Verified extends Report {
    repairs?: Mending[];
    after?: Report;
    repairError?: string;
  }
  interface VerifyRequest {
    tables?: string[];
    exclude?: string[];
    repair?: boolean;
  }
  interface Verification {
    state: "none" | "running" | "finished" | "failed" | "canceled" | "interrupted";
    request: VerifyRequest;
    startedAt?: string;
    endedAt?: string;
    repairing?: boolean;
    progress: { tables: number; tablesDone: number; rows: number; current?: string[] };
    result?: Verified;
    previous?: Verification;
    error?: string;
  }
}

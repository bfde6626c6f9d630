# A millrace task. Only source.url is required. ${NAME} in a value reads the environment.
# Try it with "millrace check FILE", then start it with "millrace run FILE".

# name: shop                  # defaults to the source's database
mode: full+incremental        # or full, or incremental

source:
  # With a password: mysql://sync:${SOURCE_PASSWORD}@db1:3306/shop
  url: mysql://root@127.0.0.1:3306/shop
  tables: ["*"]               # globs; "db.table" when the URL names no database
  # exclude: ["tmp_*"]
  # cascades: follow          # or ignore: a queue, a warehouse or Hologres goes without cascades that the source does not log
  # onUnsupported: fail       # or recopy: import a table again where a statement cannot be followed

sink:
  # Left out, the sink is the SQLite file NAME.db.
  # Other sinks are postgres://, kafka://, rocketmq://, datahub://, maxcompute:// and parquet:DIR.
  # url: mysql://etl@db2:3306/shop
  # onNotEmpty: fail          # or keep, or truncate: for a table that has rows before the first run
  # workerNum: 8              # parallel writers

# transforms:
#   - {tables: [orders], filter: total > 0, mask: {card: {method: partial, keepLast: 4}}}

# ddl: {drop: ignore}         # apply, ignore or fail: for all DDL, or for create, alter, rename, truncate, drop

# badRows: fail               # or keep: set a row aside that cannot be written, and go on

# store: {maxSize: 10GiB, retention: 24h}   # or off: the local copy of the source's log

# alerts: {webhook: '${ALERT_WEBHOOK}', latency: 1m}   # also for silence, failovers, DDL and bad rows

coordinator:
  # hotKeyMerge: true         # false applies each source transaction whole
  # memoryLimit: 1GiB
  # throttleRps: 50000        # cap on records per second

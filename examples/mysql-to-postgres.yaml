# A migration. docs/jobs/move-to-postgres.md has the grants and the cut-over.
source:
  url: mysql://sync:${SOURCE_PASSWORD}@db1:3306/shop
  exclude: ["tmp_*"]
sink:
  url: postgres://etl:${SINK_PASSWORD}@db2:5432/shop
  onLossyValue: fail            # the default; convert stores what is left of a value such as February 30

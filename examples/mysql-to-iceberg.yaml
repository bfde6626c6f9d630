# Iceberg tables that hold the source's current rows. See docs/iceberg.md.
source:
  url: mysql://sync:${SOURCE_PASSWORD}@db1:3306/shop
sink:
  url: iceberg:lake             # or iceberg:s3://bucket/prefix, or iceberg://catalog:8181/shop
  flushIntervalMs: 60000        # each flush is one snapshot of each table that changed

"""Reads Iceberg tables with PyIceberg. iceberg.go describes the input and the output."""

import json
import sys
import time
import uuid
from collections import Counter
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyiceberg.expressions import EqualTo
from pyiceberg.table import StaticTable


def spell(value: object, iceberg_type: str) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value)) if iceberg_type == "uuid" else value.hex()
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value)


def cells(column: Any, iceberg_type: str) -> list[str | None]:
    # Python's own dates and times have a smaller range than Iceberg's.
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date32(column.type) else pa.int64())
    return [spell(value, iceberg_type) for value in column.to_pylist()]


def look_up(table: StaticTable, scanned: Any) -> None:
    for name in scanned.column_names:
        for value, count in Counter(scanned.column(name).to_pylist()).items():
            if isinstance(value, str | bytes | uuid.UUID | Decimal):
                found = table.scan(row_filter=EqualTo(name, value)).to_arrow().num_rows
                if found != count:
                    raise LookupError(f"{name} = {value!r} finds {found} of {count} rows")


def read(metadata: str, properties: dict[str, str], scan_only: bool, lookups: bool) -> dict[str, object]:
    began = time.perf_counter()
    table = StaticTable.from_metadata(metadata, properties)
    scanned = table.scan().to_arrow()
    seconds = time.perf_counter() - began
    if lookups:
        look_up(table, scanned)
    columns = [{"name": field.name, "type": str(field.field_type)} for field in table.schema().fields]
    rows = [] if scan_only else list(zip(*(cells(scanned.column(i), column["type"]) for i, column in enumerate(columns))))
    return {"columns": columns, "rows": rows, "count": scanned.num_rows, "seconds": seconds}


def main() -> None:
    request = json.load(sys.stdin)
    tables = []
    for metadata in request["metadata"]:
        try:
            tables.append(read(metadata, request["properties"] or {}, request["scanOnly"], request["lookups"]))
        except Exception as error:  # noqa: BLE001 - the test reports it beside the other tables
            tables.append({"error": repr(error)})
    json.dump(tables, sys.stdout)


main()

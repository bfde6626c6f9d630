"""Reads and writes messages with confluent-kafka's Avro serializers, which use fastavro.

The input has a registry's URL and messages to read, in base64. The output has each of them as Python prints it, and one message
that this script wrote.
"""

import base64
import datetime
import decimal
import json
import sys
import uuid
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

MOMENT = datetime.datetime(1960, 1, 31, 14, 5, 6, 250000)
COLUMNS: dict[str, tuple[Any, Any]] = {
    "id": ("long", -7),
    "ok": ("boolean", True),
    "ratio": ("float", 0.1),
    "far": ("double", 1e300),
    "note": (["null", "string"], 'a "表"'),
    "none": (["null", "int"], None),
    "raw": ("bytes", b"\x00a"),
    "state": ({"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}, "PAID"),
    "total": ({"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}, decimal.Decimal("-12.50")),
    "rate": ({"type": "fixed", "name": "Rate", "size": 8, "logicalType": "decimal", "precision": 12, "scale": 4}, decimal.Decimal("-0.0125")),
    "day": ({"type": "int", "logicalType": "date"}, MOMENT.date()),
    "clock": ({"type": "long", "logicalType": "time-micros"}, MOMENT.time()),
    "at": ({"type": "long", "logicalType": "timestamp-millis"}, MOMENT.replace(tzinfo=datetime.UTC)),
    "local": ({"type": "long", "logicalType": "local-timestamp-micros"}, MOMENT),
    "token": ({"type": "string", "logicalType": "uuid"}, uuid.UUID(int=5)),
    "tags": ({"type": "array", "items": "int"}, [1, 2]),
    "extra": ({"type": "map", "values": "long"}, {"a": 1}),
}


def record(name: str, types: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in types.items()]}


def main() -> None:
    given = json.load(sys.stdin)
    client = SchemaRegistryClient({"url": given["url"]})
    conf = {"subject.name.strategy.type": "TOPIC"}
    reader = AvroDeserializer(client, conf=conf)
    read = [reader(base64.b64decode(text), SerializationContext("read", MessageField.VALUE)) for text in given["read"]]

    def write(topic: str, schema: dict[str, Any], value: dict[str, Any]) -> str:
        framed = AvroSerializer(client, json.dumps(schema), conf=conf)(value, SerializationContext(topic, MessageField.VALUE))
        return base64.b64encode(framed).decode()

    row_schema = record("Value", {name: kind for name, (kind, _) in COLUMNS.items()})
    row = {name: value for name, (_, value) in COLUMNS.items()}
    source = record("Source", {"db": "string", "table": "string"})
    envelope = record("Envelope", {"before": ["null", row_schema], "after": ["null", "Value"], "source": source, "op": "string"})
    change = {"before": None, "after": row, "source": {"db": "shop", "table": "orders"}, "op": "c"}
    output = {
        "read": [json.dumps(value, default=str, ensure_ascii=False) for value in read],
        "row": write("rows", row_schema, row),
        "envelope": write("changes", envelope, change),
    }
    json.dump(output, sys.stdout)


main()

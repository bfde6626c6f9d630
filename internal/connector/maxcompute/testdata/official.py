"""Uses the double through pyodps: runs statements, writes rows by each tunnel, and downloads a partition."""

import datetime
import decimal
import json
import sys
import types
from typing import Any, Self

ORDER: dict[str, Any] = json.load(sys.stdin)


def confine(event: str, args: tuple[Any, ...]) -> None:
    """Refuses to look up or reach anything but the double."""
    if event in ("socket.connect", "socket.sendto"):
        address = f"{args[1][0]}:{args[1][1]}"
    elif event == "socket.getaddrinfo":
        address = f"{args[0]}:{args[1]}"
    else:
        return
    if address not in (ORDER["host"], ORDER["tunnelHost"]):
        raise SystemExit(f"pyodps asked for {address}")


class Timestamp(datetime.datetime):
    """The little that pyodps asks of pandas for a TIMESTAMP. The encoding stays pyodps's own."""

    nanosecond = 0

    def to_pydatetime(self, warn: bool = True) -> datetime.datetime:
        return datetime.datetime.fromisoformat(self.isoformat())

    def __new__(cls, *args: Any, **named: Any) -> Self:
        if isinstance(args[0], datetime.datetime):
            return cls.fromisoformat(args[0].isoformat())
        return super().__new__(cls, *args, **named)


def stand_in_for_pandas() -> None:
    module = types.ModuleType("pandas")
    vars(module).update(Timestamp=Timestamp, Timedelta=lambda nanoseconds: datetime.timedelta(microseconds=nanoseconds // 1000))
    sys.modules["pandas"] = module


def parse(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind.startswith("decimal"):
        return decimal.Decimal(value)
    if kind == "binary":
        return bytes.fromhex(value)
    if kind == "date":
        return datetime.date.fromisoformat(value)
    if kind == "datetime":
        return datetime.datetime.fromisoformat(value)
    if kind.startswith("timestamp"):
        return Timestamp.fromisoformat(value)
    return value


def spell(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, (decimal.Decimal, datetime.date)):
        return str(value)
    return value


def write(session: Any, writer: Any) -> None:
    kinds = [str(column.type).lower() for column in session.schema.simple_columns]
    with writer:
        for row in ORDER["rows"]:
            record = session.new_record()
            for place, value in enumerate(row):
                record[place] = parse(kinds[place], value)
            writer.write(record)


def upsert(tunnel: Any, table: str) -> None:
    """Upserts every row, and then deletes the first."""
    session = tunnel.create_upsert_session(table, slot_num=3)
    kinds = [str(column.type).lower() for column in session.schema.simple_columns]
    records = [session.new_record([parse(kinds[place], value) for place, value in enumerate(row)]) for row in ORDER["rows"]]
    with session.open_upsert_stream(compress=True) as stream:
        for record in records:
            stream.upsert(record)
        stream.delete(records[0])
    session.commit()


def main() -> None:
    sys.addaudithook(confine)
    if ORDER["mode"] == "py":
        # Where a compiled module cannot be imported, pyodps takes its twin in Python.
        hidden: dict[str, Any] = dict.fromkeys(["odps.tunnel.io.writer_c", "odps.tunnel.pb.encoder_c", "odps.tunnel.hasher_c"])
        sys.modules.update(hidden)
    from odps import ODPS, options
    from odps.accounts import StsAccount
    from odps.tunnel import TableTunnel

    stand_in_for_pandas()
    options.local_timezone = False
    options.allow_antique_date = True
    where = {"project": ORDER["project"], "endpoint": f"http://{ORDER['host']}/api"}
    second = ODPS(ORDER["id"], ORDER["secret"], **where)
    if "jobName" in ORDER:
        listed = second.get_project().instances.iterate(status="running", only_owner=False, job_name=ORDER["jobName"])
        json.dump([instance.get_sql_query() for instance in listed], sys.stdout)
        return
    if "upsertInto" in ORDER:
        for table in ORDER["upsertInto"]:
            upsert(TableTunnel(second), table)
        described = second.get_table(ORDER["upsertInto"][0])
        json.dump({"primaryKey": described.primary_key}, sys.stdout)
        return
    fourth = ODPS(StsAccount(ORDER["temporaryId"], ORDER["secret"], ORDER["token"]), region_name=ORDER["region"], **where)
    hints = {"odps.sql.type.system.odps2": "true", "odps.sql.decimal.odps2": "true"}
    fourth.run_sql(ORDER["statement"], hints=hints).wait_for_success(interval=0.01)

    target = {"table": "theirs", "partition_spec": ORDER["partition"], "create_partition": True}
    upload = TableTunnel(second).create_upload_session(**target)
    write(upload, upload.open_record_writer(0, compress=True))
    upload.commit([0])
    stream = TableTunnel(fourth).create_stream_upload_session(**target)
    write(stream, stream.open_record_writer())

    ours = second.get_table("ours")
    download = TableTunnel(fourth).create_download_session(ours, partition_spec=ORDER["partition"])
    with download.open_record_reader(0, download.count, append_partitions=False) as reader:
        rows = [[spell(value) for value in record.values] for record in reader]
    partitions = [str(partition.partition_spec) for partition in ours.partitions]
    json.dump({"rows": rows, "partitions": partitions, "version": ours.schema_version}, sys.stdout)


main()

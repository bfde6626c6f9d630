import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.StreamSupport;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.ResolvingFileIO;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;

/** Reads Iceberg tables with Iceberg's own library. iceberg.go describes the input and the output. */
public final class ReadIceberg {
    record Request(List<String> metadata, Map<String, String> properties, boolean scanOnly, boolean lookups) { }

    record Cell(String column, Object value) { }

    private ReadIceberg() { }

    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper();
        var request = json.readValue(System.in, Request.class);
        var tables = new ArrayList<Map<String, Object>>();
        try (var io = new ResolvingFileIO()) {
            io.setConf(new Configuration());
            io.initialize(request.properties() == null ? Map.of() : request.properties());
            for (var metadata : request.metadata()) {
                try {
                    tables.add(read(metadata, io, request));
                } catch (IOException | RuntimeException e) {
                    tables.add(Map.of("error", e + ", caused by " + e.getCause()));
                }
            }
        }
        json.writeValue(System.out, tables);
        System.exit(0); // Iceberg's thread pools would linger
    }

    private static Map<String, Object> read(String metadata, FileIO io, Request request) throws IOException {
        long began = System.nanoTime();
        Table table = new BaseTable(new StaticTableOperations(metadata, io), metadata);
        var fields = table.schema().columns();
        var rows = new ArrayList<List<String>>();
        var counts = new HashMap<Cell, Integer>();
        long count = 0;
        try (var records = IcebergGenerics.read(table).project(table.schema()).build()) {
            for (var record : records) {
                count++;
                if (request.lookups()) {
                    fields.forEach(field -> counts.merge(new Cell(field.name(), record.getField(field.name())), 1, Integer::sum));
                }
                if (!request.scanOnly()) {
                    rows.add(fields.stream().map(field -> spell(record.getField(field.name()))).toList());
                }
            }
        }
        for (var counted : counts.entrySet()) {
            lookUp(table, counted.getKey(), counted.getValue());
        }
        var columns = fields.stream().map(field -> Map.of("name", field.name(), "type", field.type().toString())).toList();
        return Map.of("columns", columns, "rows", rows, "count", count, "seconds", (System.nanoTime() - began) / 1e9);
    }

    private static void lookUp(Table table, Cell cell, int count) throws IOException {
        if (cell.value() instanceof String || cell.value() instanceof UUID || cell.value() instanceof BigDecimal) {
            try (var records = IcebergGenerics.read(table).where(Expressions.equal(cell.column(), cell.value())).build()) {
                long found = StreamSupport.stream(records.spliterator(), false).count();
                if (found != count) {
                    throw new IOException(cell + " finds " + found + " of " + count + " rows");
                }
            }
        }
    }

    private static String spell(Object value) {
        if (value instanceof ByteBuffer bytes) {
            return HexFormat.of().formatHex(ByteBuffers.toByteArray(bytes));
        } else if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        } else if (value instanceof BigDecimal decimal) {
            return decimal.toPlainString();
        } else if (value instanceof LocalDate date) {
            return Long.toString(date.toEpochDay());
        } else if (value instanceof LocalTime time) {
            return Long.toString(DateTimeUtil.microsFromTime(time));
        } else if (value instanceof LocalDateTime time) {
            return Long.toString(DateTimeUtil.microsFromTimestamp(time));
        } else if (value instanceof OffsetDateTime time) {
            return Long.toString(DateTimeUtil.microsFromTimestamptz(time));
        }
        return value == null ? null : value.toString();
    }
}

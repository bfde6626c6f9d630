package testserver

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// Properties are the settings of a Java program. Keys and values need no escapes.
type Properties map[string]string

func (p Properties) write(t testing.TB, dir, name string) string {
	t.Helper()
	var text strings.Builder
	for key, value := range p {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	path := filepath.Join(dir, name+".properties")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// DebeziumConnector returns the properties of Debezium's MySQL connector for a database, with more added.
func (s *Server) DebeziumConnector(db string, more Properties) Properties {
	connector := Properties{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.port": strconv.Itoa(s.Port), "database.user": "root",
		"database.server.id": fmt.Sprint(7000 + connectorCount.Add(1)), "database.include.list": db, "database.ssl.mode": "disabled",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": fmt.Sprint("history", connectorCount.Add(1)),
	}
	maps.Copy(connector, more)
	return connector
}

// DebeziumConnector returns the properties of Debezium's PostgreSQL connector for a database, with more added.
func (p *Postgres) DebeziumConnector(db string, more Properties) Properties {
	name := fmt.Sprint("debezium", connectorCount.Add(1))
	connector := Properties{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "database.port": strconv.Itoa(p.Port), "database.user": "postgres",
		"database.dbname": db, "database.sslmode": "disable", "plugin.name": "pgoutput", "slot.name": name, "publication.name": name,
	}
	maps.Copy(connector, more)
	return connector
}

var connectorCount atomic.Int64

// StartDebezium runs connectors in one standalone Kafka Connect until the test ends. An entry's key is its topic.prefix, and the
// one topic that takes all its messages. Its properties are added to the defaults of Debezium and of Connect's JsonConverter.
func StartDebezium(t testing.TB, broker string, connectors map[string]Properties, jvmOptions ...string) *JVM {
	t.Helper()
	var all []Properties
	for _, name := range slices.Sorted(maps.Keys(connectors)) {
		all = append(all, IntoTopic(name, connectors[name]))
	}
	return StartConnect(t, "debezium", Properties{"bootstrap.servers": broker}, all, jvmOptions...)
}

// IntoTopic completes the properties of a Debezium connector, so that one topic takes all its messages.
func IntoTopic(topic string, debezium Properties) Properties {
	connector := Properties{
		"name": topic, "topic.prefix": topic, "database.hostname": "127.0.0.1",
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
		"transforms": "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex": ".*", "transforms.route.replacement": topic,
	}
	maps.Copy(connector, debezium)
	return connector
}

// StartConnect runs connectors in one standalone Kafka Connect until the test ends. jars is as in Java, and worker names the brokers.
func StartConnect(t testing.TB, jars string, worker Properties, connectors []Properties, jvmOptions ...string) *JVM {
	t.Helper()
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	dir := t.TempDir()
	properties := Properties{
		"listeners": "http://127.0.0.1:0", "plugin.discovery": "service_load",
		"key.converter": converter, "value.converter": converter, "offset.storage.file.filename": "offsets",
	}
	maps.Copy(properties, worker)
	files := []string{properties.write(t, dir, "worker")}
	for _, connector := range connectors {
		files = append(files, connector.write(t, dir, "connector-"+connector["name"]))
	}
	return StartJava(t, Java{
		Jars: jars, Main: "org.apache.kafka.connect.cli.ConnectStandalone", Args: files, Dir: dir,
		Options: append([]string{"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8"}, jvmOptions...),
	})
}

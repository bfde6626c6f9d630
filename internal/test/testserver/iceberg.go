package testserver

import (
	_ "embed" // for the readers' programs
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	//go:embed read_iceberg.py
	pythonIcebergReader []byte
	//go:embed ReadIceberg.java
	javaIcebergReader []byte
)

// IcebergReader names a reader of Iceberg tables that shares no code with millrace.
type IcebergReader string

// The readers.
const (
	PyIceberg   IcebergReader = "PyIceberg"
	JavaIceberg IcebergReader = "Java"
)

// IcebergReaders lists the readers.
var IcebergReaders = []IcebergReader{PyIceberg, JavaIceberg}

// IcebergScan is the input of a reader's program.
type IcebergScan struct {
	// Metadata has the location of each table's current metadata file.
	Metadata []string `json:"metadata"`
	// Properties are those of Iceberg's FileIO, such as s3.endpoint.
	Properties map[string]string `json:"properties"`
	// ScanOnly reads the rows and returns only their count.
	ScanOnly bool `json:"scanOnly"`
	// Lookups has the reader also filter on each text, UUID and decimal that it has read, and fail if that finds other rows.
	Lookups bool `json:"lookups"`
}

// IcebergTable is what a reader found in a table.
type IcebergTable struct {
	Columns []struct{ Name, Type string }
	// Rows has nil for NULL. Bytes are in hexadecimal, and a float has the fewest digits that identify it. A time has six digits
	// of fraction, and is in UTC if it has a zone. The programs print dates and times as Iceberg stores them, as numbers.
	Rows  [][]*string
	Count int
	// Seconds is how long the scan took.
	Seconds float64
	// Error is set if the reader could not read the table.
	Error string
}

// Read reads the current rows of tables, in one process. Without the reader the test skips, except under CI=true.
func (r IcebergReader) Read(t testing.TB, scan IcebergScan) (tables []IcebergTable) {
	t.Helper()
	if len(scan.Metadata) == 0 {
		return nil
	}
	if r == PyIceberg {
		Python(t, writeProgram(t, "read_iceberg.py", pythonIcebergReader), scan, &tables)
	} else {
		jars, err := JarDir("iceberg")
		require(t, err)
		java, err := exec.LookPath("java")
		require(t, err)
		if scan.Properties != nil { // Java's library has other names for these, and other defaults
			scan.Properties = maps.Clone(scan.Properties)
			scan.Properties["client.region"] = scan.Properties["s3.region"]
			scan.Properties["s3.path-style-access"], scan.Properties["http-client.type"] = "true", "urlconnection"
		}
		input, err := json.Marshal(scan)
		require(t, err)
		args := slices.Concat(quickStart, []string{"-cp", filepath.Join(jars, "*"), writeProgram(t, "ReadIceberg.java", javaIcebergReader)})
		require(t, json.Unmarshal(runClient(t, java, input, args...), &tables))
	}
	for _, table := range tables {
		for _, row := range table.Rows {
			for i, cell := range row {
				if cell != nil {
					var err error
					*cell, err = respell(table.Columns[i].Type, *cell)
					require(t, err)
				}
			}
		}
	}
	return tables
}

func writeProgram(t testing.TB, name string, text []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	require(t, os.WriteFile(file, text, 0o600))
	return file
}

// respell turns a cell that a reader's program printed into the form of IcebergTable.Rows.
func respell(icebergType, cell string) (string, error) {
	switch icebergType {
	case "float":
		f, err := strconv.ParseFloat(cell, 32)
		return strconv.FormatFloat(f, 'g', -1, 32), err
	case "double":
		f, err := strconv.ParseFloat(cell, 64)
		return strconv.FormatFloat(f, 'g', -1, 64), err
	case "date":
		days, err := strconv.Atoi(cell)
		return time.Unix(0, 0).UTC().AddDate(0, 0, days).Format(time.DateOnly), err
	case "time":
		n, err := strconv.ParseInt(cell, 10, 64)
		return fmt.Sprintf("%02d:%02d:%02d.%06d", n/3600e6, n/60e6%60, n/1e6%60, n%1e6), err
	case "timestamp", "timestamptz":
		n, err := strconv.ParseInt(cell, 10, 64)
		return time.UnixMicro(n).UTC().Format("2006-01-02 15:04:05.000000"), err
	default:
		return cell, nil
	}
}

// IcebergCatalog returns the current metadata file of each table in a folder that is laid out as Iceberg's Hadoop catalog, by
// TABLE or NAMESPACE.TABLE. It leaves out millrace's checkpoints.
func IcebergCatalog(t testing.TB, dir string) map[string]string {
	t.Helper()
	var files []string
	for _, folders := range []string{"*", "*/*"} {
		paths, err := fs.Glob(os.DirFS(dir), folders+"/metadata/*")
		require(t, err)
		files = append(files, paths...)
	}
	return currentMetadata(t, dir, files)
}

// IcebergCatalog is the function of that name for a prefix of S3Bucket.
func (s *SeaweedFS) IcebergCatalog(t testing.TB, prefix string) map[string]string {
	t.Helper()
	return currentMetadata(t, "s3://"+S3Bucket+"/"+prefix, s.Keys(t, prefix))
}

var metadataFile = regexp.MustCompile(`^(.+)/metadata/v\d+\.metadata\.json$`)

// currentMetadata takes the paths of a catalog's files below its root, in the order of their names.
func currentMetadata(t testing.TB, root string, files []string) map[string]string {
	t.Helper()
	tables := map[string]string{}
	// This order leaves each table's highest number for last.
	slices.SortStableFunc(files, func(a, b string) int { return len(a) - len(b) })
	for _, file := range files {
		match := metadataFile.FindStringSubmatch(file)
		if match == nil {
			continue
		}
		name, err := url.PathUnescape(strings.ReplaceAll(match[1], "/", "."))
		require(t, err)
		if !strings.HasPrefix(name, "_millrace.") {
			tables[name] = root + "/" + file
		}
	}
	return tables
}

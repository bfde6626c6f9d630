package debezium

import (
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
)

func TestFlattenSuite(t *testing.T) {
	formattest.Run(t, NewFlatten(format.Options{}), formattest.Traits{})
}

func TestFlattenSpelling(t *testing.T) {
	for _, c := range [][3]string{
		{"decimal(9,5)", "1241.41", `"1241.41000"`}, {"bigint unsigned", "7", `"7"`}, {"varbinary(2)", "jk", `"6A6B"`}, {"bit(9)", "256", `"0100"`},
		{"date", "2022-11-15", "19311"}, {"time", "10:01:00", "36060000000"}, {"datetime(6)", "2022-11-15 05:12:11", "1668489131000"},
		{"timestamp(3)", "2022-11-15 05:12:11", `"2022-11-15T05:12:11Z"`}, {"year", "2022", "2022"}, {"boolean", "1", "true"},
	} {
		formattest.Spells(t, NewFlatten(format.Options{}), c[0], c[1], c[2])
	}
}

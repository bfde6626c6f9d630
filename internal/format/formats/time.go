package formats

import (
	"strconv"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
)

// timePaths has the members that may hold the time of a message's change, for each format.
var timePaths = map[string][][]string{
	"canal":            {{"es"}},
	"dataworks":        {{"payload", "timestamp", "eventTime"}},
	"debezium":         {{"source", "ts_ms"}, {"payload", "source", "ts_ms"}},
	"debezium-flatten": {{"source", "ts_ms"}, {"payload", "source", "ts_ms"}},
	"json":             {{"__source_ts_ms"}, {"payload", "__source_ts_ms"}},
	"maxwell":          {{"ts"}},
	"oms":              {{"allMetaData", "timestamp"}},
	"oms-extended":     {{"allMetaData", "timestamp"}},
	"shareplex":        {{"meta", "time"}},
}

// mostSeconds tells the units apart: as seconds it is in the year 5138, and as milliseconds in 1973.
const mostSeconds = 1e11

// SourceTime returns when the source made a message's change, in milliseconds since 1970, or 0 if the message does not say.
func SourceTime(name string, value []byte) int64 {
	index := jsonscan.NewIndex()
	defer index.Release()
	body, _ := format.Parse(index, value) // what is not JSON has no members
	for _, path := range timePaths[name] {
		member := body
		for _, step := range path {
			member = member.Get(step)
		}
		if count, err := strconv.ParseInt(member.Text(), 10, 64); err == nil && count < mostSeconds {
			return count * 1000
		} else if err == nil {
			return count
		}
		if clock, err := time.Parse("2006-01-02T15:04:05", member.Text()); err == nil {
			return clock.UnixMilli()
		}
	}
	return 0
}

package maxcomputetest

import (
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// partitionsPerPage is small, so that a client has to follow the marker.
const partitionsPerPage = 3

type instance struct {
	job, task, query          string
	settings                  map[string]any
	looks, listings           int
	ended, suspended, endless bool
	failure                   error
	output                    string
}

func (s *Server) routeREST(c *call) (Op, action) {
	route := c.Method
	if len(c.resource) > 0 {
		route += " " + c.resource[0] + strings.Repeat("/*", len(c.resource)-1)
	}
	switch {
	case route == "GET":
		return Describe, func(*call) ([]byte, *Fault) { return []byte("<Project><Name>" + Project + "</Name></Project>"), nil }
	case route == "GET tunnel" && c.query.Has("service"):
		return Discover, func(*call) ([]byte, *Fault) { return []byte(s.TunnelHost()), nil }
	case route == "GET tables/*":
		return Describe, s.describeTable
	case route == "POST instances":
		return Submit, s.submit
	case route == "GET instances":
		return ListInstances, s.listInstances
	case route == "GET instances/*":
		return Poll, s.poll
	default:
		return "", nil
	}
}

func (s *Server) describeTable(c *call) ([]byte, *Fault) {
	t, fault := s.findTable(qualified(c.query.Get("curr_schema"), c.resource[1]))
	if fault != nil {
		return nil, fault
	} else if c.query.Has("partitions") {
		return listPartitions(t, c.query.Get("marker")), nil
	}
	schema := asJSON(object{"columns": describe(t.columns, "isNullable"), "partitionKeys": describe(t.keys, "isNullable"), "isVirtualView": false})
	if c.query.Has("extended") {
		schema = asJSON(object{"IsArchived": false, "Reserved": string(asJSON(t.reserved()))})
	}
	return fmt.Appendf(nil, `<Table><Name>%s</Name><Comment>%s</Comment><Type>MANAGED_TABLE</Type><Schema format="Json">%s</Schema></Table>`,
		c.resource[1], html.EscapeString(t.comment), html.EscapeString(string(schema))), nil
}

// reserved returns the properties that only the extended description has.
func (t *table) reserved() object {
	reserved := object{"schema_version": strconv.Itoa(t.version), "Transactional": strconv.FormatBool(t.primaryKey != nil)}
	if t.primaryKey != nil {
		reserved["PrimaryKey"], reserved["ClusterType"], reserved["BucketNum"] = t.primaryKey, "hash", t.buckets
	}
	if t.clusterKey != nil {
		reserved["ClusterType"], reserved["ClusterCols"] = "range", t.clusterKey
	}
	return reserved
}

func listPartitions(t *table, after string) []byte {
	specs := slices.DeleteFunc(slices.Sorted(maps.Keys(t.partitions)), func(spec string) bool { return spec <= after })
	marker := ""
	if len(specs) > partitionsPerPage {
		specs, marker = specs[:partitionsPerPage], specs[partitionsPerPage-1]
	}
	page := fmt.Appendf(nil, "<Partitions><Marker>%s</Marker>", marker)
	for _, spec := range specs {
		page = append(page, "<Partition>"...)
		for pair := range strings.SplitSeq(spec, ",") {
			name, value, _ := strings.Cut(pair, "=")
			page = fmt.Appendf(page, `<Column Name="%s" Value="%s"/>`, name, value)
		}
		page = append(page, "</Partition>"...)
	}
	return append(page, "</Partitions>"...)
}

func (s *Server) submit(c *call) ([]byte, *Fault) {
	var job struct {
		XMLName xml.Name `xml:"Instance"`
		Name    string   `xml:"Job>Name"`
		ID      string   `xml:"Job>Guid"`
		SQL     struct {
			Name, Query string
			Properties  []struct{ Name, Value string } `xml:"Config>Property"`
		} `xml:"Job>Tasks>SQL"`
	}
	err := xml.Unmarshal(c.body, &job)
	if err != nil || c.Header.Get("Content-Type") != "application/xml" || job.SQL.Name == "" || !strings.HasSuffix(job.SQL.Query, ";") {
		return nil, invalid("this is no job with a named SQL task: %v", err)
	}
	created := &instance{job: job.Name, task: job.SQL.Name, query: job.SQL.Query}
	for _, property := range job.SQL.Properties {
		if property.Name == "settings" && json.Unmarshal([]byte(property.Value), &created.settings) != nil {
			return nil, invalid("the settings are not JSON")
		}
	}
	// A job whose id is known gets the first job's instance, whatever its statement is.
	id, known := s.jobs[job.ID]
	if !known {
		id = s.newID("instance")
		s.instances[id] = created
	}
	if job.ID != "" {
		s.jobs[job.ID] = id
	}
	c.reply.Set("Location", s.rest.URL+c.URL.Path+"/"+id)
	return nil, nil
}

// poll runs the statement only at the second poll, so that a client which does not wait sees no effect.
func (s *Server) poll(c *call) ([]byte, *Fault) {
	i := s.instances[c.resource[1]]
	if i == nil {
		return nil, refuse(http.StatusNotFound, "NoSuchObject", "there is no such instance")
	} else if c.query.Has("source") {
		return i.source(), nil
	}
	i.looks++
	if i.looks == 2 && !i.endless {
		s.finish(i)
	}
	outcome, result := "Success", base64.StdEncoding.EncodeToString([]byte(i.output))
	if !i.ended {
		outcome = i.status()
	} else if i.failure != nil {
		outcome, result = "Failed", base64.StdEncoding.EncodeToString([]byte(i.failure.Error()))
	}
	detail := ""
	if c.query.Has("taskstatus") {
		detail = "<Status>" + outcome + "</Status>"
	} else if c.query.Has("result") {
		detail = `<Result Transform="Base64" Format="text">` + result + "</Result>"
	}
	if detail != "" {
		detail = `<Tasks><Task Type="SQL"><Name>` + html.EscapeString(i.task) + "</Name>" + detail + "</Task></Tasks>"
	}
	return []byte("<Instance><Status>" + i.status() + "</Status>" + detail + "</Instance>"), nil
}

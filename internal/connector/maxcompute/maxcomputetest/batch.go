package maxcomputetest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

const maxBlocks = 20_000

// session is the state that uploads and downloads both record when they begin.
type session struct {
	id, spec  string
	table     *table
	partition *partition
	columns   []column
}

type upload struct {
	session
	status string
	blocks map[int][]stored
}

type download struct {
	session
	records []stored
}

func (s *Server) routeTunnel(c *call) (Op, action) {
	schema := ""
	if len(c.resource) > 2 && c.resource[0] == "schemas" {
		schema, c.resource = c.resource[1], c.resource[2:]
	}
	if len(c.resource) < 2 || c.resource[0] != "tables" {
		return "", nil
	}
	route := c.Method
	for _, part := range c.resource[2:] {
		route += " " + part
	}
	for _, name := range []string{"uploads", "uploadid", "downloads", "downloadid", "upsertid"} {
		if c.query.Has(name) {
			route += " " + name
		}
	}
	found, known := map[string]struct {
		op  Op
		act func(*call, *table) ([]byte, *Fault)
	}{
		"POST uploads": {BeginUpload, s.beginUpload}, "PUT uploadid": {PutBlock, s.putBlock},
		"GET uploadid": {ReloadUpload, s.reloadUpload}, "POST uploadid": {Commit, s.commit},
		"POST streams": {BeginStream, s.beginStream}, "GET streams uploadid": {ReloadStream, s.reloadStream},
		"PUT streams uploadid": {PutPack, s.putPack},
		"POST downloads":       {Download, s.beginDownload}, "GET downloadid": {Download, s.readDownload},
		"POST upserts": {BeginUpsert, s.beginUpsert}, "PUT upserts upsertid": {PutUpserts, s.putUpserts},
		"GET upserts upsertid": {ReloadUpsert, s.reloadUpsert}, "POST upserts upsertid": {CommitUpsert, s.commitUpsert},
	}[route]
	if !known {
		return "", nil
	}
	return found.op, func(c *call) ([]byte, *Fault) {
		if c.Header.Get("x-odps-tunnel-version") != "6" || c.Header.Get("odps-tunnel-date-transform") != "v1" {
			return nil, invalid("the tunnel's version or date transform is missing")
		}
		t, fault := s.findTable(qualified(schema, c.resource[1]))
		if fault != nil {
			return nil, fault
		} else if (t.primaryKey != nil) != slices.Contains(c.resource[2:], "upserts") {
			return nil, invalid("a Delta table takes only upserts, and no other table takes them")
		}
		return found.act(c, t)
	}
}

func (s *Server) begin(c *call, t *table, create bool) (session, *Fault) {
	p, fault := t.partition(c.query.Get("partition"), create)
	return session{s.newID("session"), c.query.Get("partition"), t, p, t.columns}, fault
}

// resume checks that a call is about the session's partition, and that the partition is still the same one.
func (s *session) resume(c *call, t *table) *Fault {
	if c.query.Get("partition") != s.spec {
		return invalid("the session is of partition %q", s.spec)
	} else if t != s.table || t.partitions[s.spec] != s.partition {
		return refuse(http.StatusConflict, "TableModified", "the table has changed since the session began")
	}
	return nil
}

func (s *session) schema() object {
	return object{"columns": describe(s.columns, "nullable"), "partitionKeys": describe(s.table.keys, "nullable")}
}

func (u *upload) describe() []byte {
	blocks := []object{}
	for id := range u.blocks {
		blocks = append(blocks, object{"BlockID": id})
	}
	return asJSON(object{"UploadID": u.id, "Status": u.status, "Schema": u.schema(), "MaxFieldSize": maxFieldSize, "UploadedBlockList": blocks})
}

func (s *Server) beginUpload(c *call, t *table) ([]byte, *Fault) {
	if fault := s.admit(t, BeginUpload); fault != nil {
		return nil, fault
	}
	begun, fault := s.begin(c, t, c.query.Get("create_partition") == "true")
	if fault != nil {
		return nil, fault
	}
	s.uploads[begun.id] = &upload{begun, "normal", map[int][]stored{}}
	return s.uploads[begun.id].describe(), nil
}

func (s *Server) findUpload(c *call) (*upload, *Fault) {
	if u := s.uploads[c.query.Get("uploadid")]; u != nil && u.spec == c.query.Get("partition") {
		return u, nil
	}
	return nil, refuse(http.StatusNotFound, "NoSuchUpload", "there is no such session")
}

// openUpload returns a session that can take the call.
func (s *Server) openUpload(c *call, t *table, op Op) (*upload, *Fault) {
	u, fault := s.findUpload(c)
	if fault != nil {
		return nil, fault
	} else if u.status != "normal" {
		return nil, refuse(http.StatusConflict, "StatusConflict", "the session is %s", u.status)
	} else if fault := u.resume(c, t); fault != nil {
		return nil, fault
	}
	return u, s.admit(t, op)
}

func (s *Server) putBlock(c *call, t *table) ([]byte, *Fault) {
	u, fault := s.openUpload(c, t, PutBlock)
	if fault != nil {
		return nil, fault
	}
	id, err := strconv.Atoi(c.query.Get("blockid"))
	if err != nil || id < 0 || id >= maxBlocks {
		return nil, refuse(http.StatusBadRequest, "InvalidBlockID", "the block's id is out of range")
	}
	records, fault := s.readRecords(c, u.columns)
	if fault == nil {
		u.blocks[id] = records
	}
	return nil, fault
}

func (s *Server) reloadUpload(c *call, _ *table) ([]byte, *Fault) {
	u, fault := s.findUpload(c)
	if fault != nil {
		return nil, fault
	}
	return u.describe(), nil
}

func (s *Server) commit(c *call, t *table) ([]byte, *Fault) {
	u, fault := s.openUpload(c, t, Commit)
	if fault != nil {
		return nil, fault
	}
	for _, id := range slices.Sorted(maps.Keys(u.blocks)) {
		u.partition.records = append(u.partition.records, u.blocks[id]...)
	}
	u.status = "closed"
	return u.describe(), nil
}

// ExpireUploads expires the sessions that have not been committed, as the service does after a day.
func (s *Server) ExpireUploads() {
	defer s.lock()()
	for _, u := range s.uploads {
		if u.status == "normal" {
			u.status = "expired"
		}
	}
}

// LoseBlocks takes the first block from each session.
func (s *Server) LoseBlocks() {
	defer s.lock()()
	for _, u := range s.uploads {
		delete(u.blocks, 0)
	}
}

func (s *Server) beginDownload(c *call, t *table) ([]byte, *Fault) {
	begun, fault := s.begin(c, t, false)
	if fault != nil {
		return nil, fault
	}
	d := &download{begun, begun.partition.records}
	s.downloads[d.id] = d
	return asJSON(object{"DownloadID": d.id, "Status": "normal", "RecordCount": len(d.records), "Schema": d.schema()}), nil
}

func (s *Server) readDownload(c *call, _ *table) ([]byte, *Fault) {
	var start, count int
	d := s.downloads[c.query.Get("downloadid")]
	if _, err := fmt.Sscanf(c.query.Get("rowrange"), "(%d,%d)", &start, &count); err != nil || d == nil || min(start, count) < 0 || start+count > len(d.records) {
		return nil, refuse(http.StatusBadRequest, "InvalidRowRange", "there are no such rows")
	}
	return joinRecords(d.records[start : start+count]), nil
}

// Package maxcomputetest is a strict mock server for MaxCompute: one project, in memory, on loopback. It shares no code with
// the client, and pyodps runs against it. Where the service's answer is not documented, it gives the least helpful one: it
// refuses a second commit, and stores a repeated pack twice.
package maxcomputetest

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// The project and its account.
const (
	Project = "lake"
	Region  = "cn-test"
	ID      = "testid"
	Secret  = "s3cret/of+the-double"
	// TemporaryID works only together with Token.
	TemporaryID = "STS.testid"
	Token       = "token/of+the-double=="
)

// Op is a kind of call.
type Op string

// The calls that the mock server knows.
const (
	Discover      Op = "discover"
	Describe      Op = "describe"
	Submit        Op = "submit"
	Poll          Op = "poll"
	ListInstances Op = "list instances"
	BeginUpload   Op = "begin upload"
	PutBlock      Op = "put block"
	ReloadUpload  Op = "reload upload"
	Commit        Op = "commit"
	BeginStream   Op = "begin stream"
	ReloadStream  Op = "reload stream"
	PutPack       Op = "put pack"
	Download      Op = "download"
	BeginUpsert   Op = "begin upsert"
	PutUpserts    Op = "put upserts"
	ReloadUpsert  Op = "reload upsert"
	CommitUpsert  Op = "commit upsert"
)

// Fault is a refusal. The zero Fault is none.
type Fault struct {
	Status        int
	Code, Message string
	// Lost makes the server perform the call, and then drop the connection instead of replying.
	Lost bool
	// Late makes the server drop the connection, and perform the call only at DeliverLate.
	Late bool
}

// The faults that any call may meet.
var (
	Throttled  = Fault{Status: http.StatusTooManyRequests, Code: "FlowExceeded", Message: "too much traffic"}
	Internal   = Fault{Status: http.StatusInternalServerError, Code: "InternalServerError", Message: "try again"}
	BadGateway = Fault{Status: http.StatusBadGateway}
	Denied     = Fault{Status: http.StatusForbidden, Code: "NoPermission", Message: "not granted"}
	LostReply  = Fault{Lost: true}
	Late       = Fault{Late: true}
)

func refuse(status int, code, format string, args ...any) *Fault {
	return &Fault{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *Fault {
	return refuse(http.StatusBadRequest, "InvalidArgument", format, args...)
}

// Rate is how many calls a table may get in a stretch of time.
type Rate struct {
	Calls int
	Per   time.Duration
}

// Server is the mock server. Its methods are safe for concurrent use.
type Server struct {
	t            testing.TB
	rest, tunnel *httptest.Server

	mu        sync.Mutex
	tables    map[string]*table
	instances map[string]*instance
	uploads   map[string]*upload
	streams   map[string]*stream
	downloads map[string]*download
	upserts   map[string]*upsert
	forgetful bool
	serial    int
	limits    map[Op]Rate
	script    func(op Op, nth int) Fault
	queued    map[Op][]Fault
	calls     map[Op]int
	refusals  map[string]int
	bodies    [][]byte
	// jobs has the instance of each job id, and late the calls that wait for DeliverLate.
	jobs map[string]string
	late []func()
}

// Start runs a mock server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{
		t: t, tables: map[string]*table{}, instances: map[string]*instance{}, uploads: map[string]*upload{},
		streams: map[string]*stream{}, downloads: map[string]*download{}, upserts: map[string]*upsert{},
		queued: map[Op][]Fault{}, calls: map[Op]int{}, refusals: map[string]int{}, jobs: map[string]string{},
		limits: map[Op]Rate{BeginUpload: {500, 5 * time.Minute}, PutBlock: {500, 5 * time.Minute}, Commit: {75, 15 * time.Second}},
	}
	s.rest = httptest.NewServer(s.handler("/api", s.routeREST, xml.Marshal))
	s.tunnel = httptest.NewServer(s.handler("", s.routeTunnel, json.Marshal))
	t.Cleanup(s.rest.Close)
	t.Cleanup(s.tunnel.Close)
	return s
}

// Host returns the address of the REST endpoint.
func (s *Server) Host() string { return s.rest.Listener.Addr().String() }

// TunnelHost returns the address of the Tunnel endpoint.
func (s *Server) TunnelHost() string { return s.tunnel.Listener.Addr().String() }

// URL returns the sink's URL, with options such as "region=cn-test".
func (s *Server) URL(options ...string) string {
	return fmt.Sprintf("maxcompute://%s@%s/api/%s?%s", url.UserPassword(ID, Secret), s.Host(), Project, strings.Join(append(options, "tls=false"), "&"))
}

func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// Inject gives the next calls of a kind a fault each.
func (s *Server) Inject(op Op, faults ...Fault) {
	defer s.lock()()
	s.queued[op] = append(s.queued[op], faults...)
}

// DeliverLate performs the calls that have met the fault Late, and returns their number.
func (s *Server) DeliverLate() int {
	defer s.lock()()
	late := s.late
	s.late = nil
	for _, perform := range late {
		perform()
	}
	return len(late)
}

// Script asks choose about each call, with its number among those of its kind. It must not call the Server.
func (s *Server) Script(choose func(op Op, nth int) Fault) {
	defer s.lock()()
	s.script = choose
}

// Limit replaces the documented limit on a kind of call.
func (s *Server) Limit(op Op, rate Rate) {
	defer s.lock()()
	s.limits[op] = rate
}

// Calls counts the well-signed calls of a kind.
func (s *Server) Calls(op Op) int {
	defer s.lock()()
	return s.calls[op]
}

// Refusals counts the replies with an error code.
func (s *Server) Refusals(code string) int {
	defer s.lock()()
	return s.refusals[code]
}

// call is a request with a valid signature.
type call struct {
	*http.Request
	query url.Values
	body  []byte
	// resource is the path after the project's, in parts.
	resource []string
	reply    http.Header
}

// action answers a call, under the Server's lock.
type action func(*call) ([]byte, *Fault)

func (s *Server) handler(prefix string, route func(*call) (Op, action), marshal func(any) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client has gone, and a partial body counts for nothing
		}
		reply, fault := s.serve(&call{Request: r, query: r.URL.Query(), body: body, reply: w.Header()}, prefix, route)
		switch {
		case fault == nil:
		case fault.Lost:
			panic(http.ErrAbortHandler)
		case fault.Code == "":
			http.Error(w, "<html>no upstream</html>", fault.Status)
			return
		default:
			type Error struct {
				Code, Message string
				RequestID     string `json:"RequestId" xml:"RequestId"`
				HostID        string `json:"-" xml:"HostId"`
			}
			w.WriteHeader(fault.Status)
			reply, _ = marshal(Error{fault.Code, fault.Message, w.Header().Get("x-odps-request-id"), r.Host})
		}
		_, _ = w.Write(reply)
	}
}

func (s *Server) serve(c *call, prefix string, route func(*call) (Op, action)) (reply []byte, fault *Fault) {
	defer s.lock()()
	defer func() {
		if fault != nil {
			s.refusals[fault.Code]++
		}
	}()
	c.reply.Set("x-odps-request-id", s.newID("request"))
	unknown := refuse(http.StatusNotFound, "NoSuchObject", "unknown call %s %s", c.Method, c.URL)
	path, prefixed := strings.CutPrefix(c.URL.Path, prefix)
	if !prefixed {
		return nil, unknown
	} else if fault := authenticate(c, path); fault != nil {
		return nil, fault
	}
	parts := strings.Split(path, "/")
	if len(parts) < 3 || parts[1] != "projects" {
		return nil, unknown
	} else if parts[2] != Project {
		return nil, refuse(http.StatusNotFound, "NoSuchProject", "there is no project %s", parts[2])
	}
	c.resource = parts[3:]
	op, act := route(c)
	if act == nil {
		return nil, unknown
	}
	s.calls[op]++
	var injected Fault
	if queue := s.queued[op]; len(queue) > 0 {
		injected, s.queued[op] = queue[0], queue[1:]
	} else if s.script != nil {
		injected = s.script(op, s.calls[op])
	}
	if injected.Late {
		c.reply = http.Header{}
		s.late = append(s.late, func() { act(c) })
		return nil, new(LostReply)
	} else if injected.Status != 0 {
		return nil, &injected
	}
	if reply, fault = act(c); injected.Lost {
		return nil, &injected
	}
	return reply, fault
}

func (s *Server) newID(kind string) string {
	s.serial++
	return fmt.Sprint(kind, s.serial)
}

type object = map[string]any

func asJSON(value object) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

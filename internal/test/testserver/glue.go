package testserver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Glue is a mock of the AWS Glue Data Catalog. It wants a signature by S3Key, and does not verify it.
type Glue struct {
	// Address is its host and port.
	Address string

	mu sync.Mutex
	// entries holds each database under its name, and each table under DATABASE.TABLE.
	entries  map[string]map[string]any
	versions int
	// loseReply is the operation whose next reply is lost.
	loseReply string
}

// NewGlue returns an empty catalog, which ends with the test.
func NewGlue(t testing.TB) *Glue {
	g := &Glue{entries: map[string]map[string]any{}}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	g.Address = server.Listener.Addr().String()
	return g
}

// LoseReply has the next request of an operation carried out, and not answered.
func (g *Glue) LoseReply(operation string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.loseReply = operation
}

// MetadataLocation returns where a table's current metadata is.
func (g *Glue) MetadataLocation(database, table string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	parameters, _ := g.entries[database+"."+table]["Parameters"].(map[string]any)
	return fmt.Sprint(parameters["metadata_location"])
}

type glueRequest struct {
	Name, DatabaseName        string
	Version                   string `json:"VersionId"`
	DatabaseInput, TableInput map[string]any
}

func (g *Glue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
	var request glueRequest
	var answer map[string]any
	refusal := "UnrecognizedClientException"
	if strings.Contains(r.Header.Get("Authorization"), "Credential="+S3Key+"/") && json.NewDecoder(r.Body).Decode(&request) == nil {
		answer, refusal = g.apply(operation, request)
	}
	if operation == g.loseReply {
		g.loseReply = ""
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if refusal != "" {
		w.WriteHeader(http.StatusBadRequest)
		answer = map[string]any{"__type": refusal}
	} else if answer == nil {
		answer = map[string]any{}
	}
	_ = json.NewEncoder(w).Encode(answer) // the client reports a broken connection
}

func (g *Glue) apply(operation string, request glueRequest) (answer map[string]any, refusal string) {
	input, name := request.DatabaseInput, request.Name
	if request.TableInput != nil {
		input = request.TableInput
	}
	if input != nil {
		name = fmt.Sprint(input["Name"])
	}
	key := strings.ToLower(strings.TrimPrefix(request.DatabaseName+"."+name, ".")) // Glue folds names to lower case
	stored, creates := g.entries[key], strings.HasPrefix(operation, "Create")
	switch {
	case request.DatabaseName != "" && g.entries[request.DatabaseName] == nil:
		return nil, "EntityNotFoundException"
	case operation == "GetTables":
		var tables []any
		for _, entry := range g.entries {
			if entry["DatabaseName"] == request.DatabaseName {
				tables = append(tables, entry)
			}
		}
		return map[string]any{"TableList": tables}, ""
	case creates && stored != nil:
		return nil, "AlreadyExistsException"
	case !creates && stored == nil:
		return nil, "EntityNotFoundException"
	case operation == "UpdateTable" && request.Version != stored["VersionId"]:
		return nil, "ConcurrentModificationException"
	case creates, operation == "UpdateTable":
		g.versions++
		input["Name"], input["DatabaseName"], input["VersionId"] = strings.ToLower(name), request.DatabaseName, strconv.Itoa(g.versions)
		g.entries[key] = input
		return nil, ""
	case operation == "DeleteTable":
		delete(g.entries, key)
		return nil, ""
	case operation == "GetDatabase", operation == "GetTable":
		return map[string]any{strings.TrimPrefix(operation, "Get"): stored}, ""
	default:
		return nil, "InvalidInputException"
	}
}

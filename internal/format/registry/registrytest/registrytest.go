// Package registrytest runs a mock schema registry: franz-go's srfake, with the check of backward compatibility that a real
// registry makes by default.
package registrytest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is a mock registry on loopback.
type Registry struct {
	*srfake.Registry
	// URL is where it listens.
	URL string
	// Down makes it answer every request with 503.
	Down atomic.Bool
}

// Start runs a registry until the test ends.
func Start(t testing.TB, options ...srfake.Option) *Registry {
	r := &Registry{Registry: srfake.NewRegistry(options...)}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if r.Down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	subject, registers := strings.CutSuffix(strings.TrimPrefix(request.URL.Path, "/subjects/"), "/versions")
	if registers && request.Method == http.MethodPost {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if err := r.compatible(subject, body); err != nil {
			w.WriteHeader(http.StatusConflict)
			_ = json.NewEncoder(w).Encode(sr.ResponseError{ErrorCode: http.StatusConflict, Message: err.Error()})
			return
		}
	}
	r.Handler().ServeHTTP(w, request)
}

// compatible takes a schema that the subject has, or that can read the subject's latest one.
func (r *Registry) compatible(subject string, body []byte) error {
	var posted sr.Schema
	if err := json.Unmarshal(body, &posted); err != nil {
		return err
	}
	var latest string
	for version := 1; ; version++ {
		known, found := r.GetSchema(subject, version)
		if !found {
			break
		}
		latest = known.Schema.Schema
		if sameJSON(latest, posted.Schema) {
			return nil
		}
	}
	if latest == "" || posted.Type != sr.TypeAvro || len(posted.References) > 0 {
		return nil
	}
	reader, err := avro.Parse(posted.Schema)
	if err != nil {
		return err
	}
	return avro.CheckCompatibility(avro.MustParse(latest), reader)
}

func sameJSON(a, b string) bool {
	var first, second any
	return json.Unmarshal([]byte(a), &first) == nil && json.Unmarshal([]byte(b), &second) == nil && reflect.DeepEqual(first, second)
}

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/task/control"
)

func (s *server) startVerification(t *testing.T, name string) {
	t.Helper()
	response, err := http.Post(s.url+"/api/v1/tasks/"+name+"/verification", "application/json", strings.NewReader("{}"))
	succeed(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
}

func (s *server) awaitVerification(t *testing.T, name string, want control.VerificationState) (last control.Verification) {
	t.Helper()
	s.await(t, func() error {
		body, err := fetch(s.url + "/api/v1/tasks/" + name + "/verification")
		last = control.Verification{}
		if err != nil || json.Unmarshal([]byte(body), &last) != nil || last.State != want {
			return errors.Join(err, fmt.Errorf("want a verification that is %s: %s", want, body))
		}
		return nil
	})
	return last
}

func TestAVerificationOutlivesItsServer(t *testing.T) {
	t.Parallel()
	sink := newSink(t, "mariadb", "")
	s, k := startServer(t), newTask(t, newSource(t, "mariadb", oneTable), sink)
	s.submit(t, k).expectExit(t, 0)
	k.awaitSame(t, s.process)
	s.do(t, "stop", k.name).expectExit(t, 0)
	sink.exec(t, "DELETE FROM t WHERE id = 1")
	s.startVerification(t, k.name)
	s.awaitVerification(t, k.name, control.VerificationFinished)
	s.kill()
	s.launch(t)
	if last := s.awaitVerification(t, k.name, control.VerificationFinished); last.Result.Missing != 1 || len(last.Result.Tables[0].Differences) != 1 {
		t.Errorf("the result is %+v", last.Result.Report)
	}
	file := filepath.Join(s.dir, "state", k.name, "verification.json")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}

	sink.hold(t, "LOCK TABLES t WRITE")
	for _, end := range []func(){func() { s.kill() }, func() { s.stop(t, syscall.SIGTERM) }} {
		s.startVerification(t, k.name)
		end()
		s.launch(t)
		if last := s.awaitVerification(t, k.name, control.VerificationInterrupted); last.Previous == nil || last.Previous.Result.Missing != 1 {
			t.Errorf("the earlier result is lost: %+v", last)
		}
	}

	stored, err := os.ReadFile(file)
	succeed(t, err)
	newer, noResult := strings.Replace(string(stored), `"version":1`, `"version":2`, 1), `{"version":1,"verification":{"state":"finished"}}`
	for _, ignored := range []string{"", string(stored[:len(stored)/2]), newer, noResult} {
		succeed(t, os.WriteFile(file, []byte(ignored), 0o600))
		s.awaitVerification(t, k.name, control.NotVerified)
	}
	s.do(t, "remove", k.name).expectExit(t, 0)
	if _, err := os.Stat(file); err == nil {
		t.Error("a removed task has left its result")
	}
}

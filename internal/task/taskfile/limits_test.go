package taskfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLimits(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink(outside, filepath.Join(inside, "out")), os.Symlink(outside+"/new.db", filepath.Join(inside, "loose.db"))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SHOP_FILE", "shop.db")
	t.Setenv("SECRET", "hunter2")
	limits := &Limits{Env: []string{"SHOP_*"}, Folders: []string{inside}, IAMHosts: []string{"*.ours", "s3://lake"}}
	const folders, variables = "--allow-dir", "--allow-env"
	for sink, want := range map[string]string{
		"sqlite:${SHOP_FILE}":                              "",
		"parquet:" + inside + "/a/b":                       "",
		"mysql://u@h/d?tls-ca=" + inside + "/ca.pem":       "",
		"postgres://u@h/d?sslrootcert=system":              "",
		"mysql://u@h/d?password-file=" + inside + "/p":     "",
		"mysql://u@h/d?password-file=" + inside + "/out/p": folders,
		"postgres://u@h/d?password-file=" + outside + "/p": folders,
		"kafka://h/t?token-file=" + outside + "/t":         folders,
		"mysql://u@A.Ours/d?auth=aws-iam":                  "",
		"postgres://u@a.ours.theirs/d?auth=aws-iam":        "--allow-iam",
		"kafka://a.ours,theirs/t?%61uth=aws-iam":           "--allow-iam",
		"parquet:s3://key:secret@theirs/raw":               "",
		"parquet:s3://lake/raw?endpoint=https://s3.ours":   "",
		"parquet:s3://lake/raw?endpoint=https://theirs":    "--allow-iam theirs",
		"parquet:gs://lake/raw":                            "--allow-iam gs://lake",
		"sqlite:${SECRET}":                                 variables,
		"mysql://u:${SECRET}@h/d":                          variables,
		"sqlite:${NOT_SET_AT_ALL}":                         variables,
		"sqlite:../x.db":                                   folders,
		"sqlite:%2e%2e/x.db":                               "",
		"sqlite:" + inside + "2/x.db":                      folders,
		"sqlite:" + inside + "/out/../x.db":                folders,
		"parquet:out/lake":                                 folders,
		"sqlite:loose.db":                                  folders,
		"mysql://u@h/d?tls-key=" + outside + "/k.pem":      folders,
		"postgres://u@h/d?sslkey=" + outside + "/k.pm":     folders,
	} {
		text := fmt.Sprintf("source:\n  url: mysql://u@h/shop\nsink:\n  url: %q\n", sink)
		spec, err := Load(Input{Text: text, Limits: limits}, everyScheme)
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: %v, want %q", sink, err, want)
		} else if err == nil && (spec.Limits.Getenv("SECRET") != "" || spec.Limits.Getenv("SHOP_FILE") == "") {
			t.Errorf("%s: the connectors see other variables", sink)
		}
	}
	if stored := (Input{Text: "secret"}).Storable(); stored.Text != "" || !stored.Submitted {
		t.Errorf("stored %+v", stored)
	}
}

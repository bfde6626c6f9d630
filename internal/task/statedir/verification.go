package statedir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/google/renameio/v2/maybe"
)

const (
	verificationFile    = "verification.json"
	verificationVersion = 1
)

type storedVerification struct {
	Version      int             `json:"version"`
	Verification json.RawMessage `json:"verification"`
}

// SaveVerification stores a server's last verification of the task. It may quote rows, so only this user can read the file.
func (f *Folder) SaveVerification(verification any) error {
	body, err := json.Marshal(verification)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(storedVerification{verificationVersion, body}) // the body is valid JSON
	return maybe.WriteFile(f.path(verificationFile), data, 0o600)
}

// LoadVerification reports false if the file is missing, damaged or of a newer format.
func (f *Folder) LoadVerification(into any) bool {
	var stored storedVerification
	return f.readJSON(verificationFile, &stored) == nil && stored.Version == verificationVersion && json.Unmarshal(stored.Verification, into) == nil
}

// ForgetVerification removes the stored verification.
func (f *Folder) ForgetVerification() error {
	if err := os.Remove(f.path(verificationFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

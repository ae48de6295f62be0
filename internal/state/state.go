// Package state says where llmtop keeps what it stores, and writes it safely.
package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Dir is $XDG_STATE_HOME/llmtop. It may not exist yet.
func Dir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "llmtop"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("no folder to keep files in: set HOME or XDG_STATE_HOME")
	}
	return filepath.Join(home, ".local", "state", "llmtop"), nil
}

// WriteFile replaces a file under Dir, whole or not at all. It and its folders are private to the user.
func WriteFile(path string, data []byte) error {
	if err := replace(path, data); err != nil {
		return fmt.Errorf("%w: set XDG_STATE_HOME to a writable folder with room", err)
	}
	return nil
}

func replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

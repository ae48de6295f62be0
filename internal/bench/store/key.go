package store

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"llmtop/internal/state"
)

// Key is this folder's secret for hashing what a run must not show. It is made at first use.
// Where it cannot be saved, each call gives another, so that such runs are not taken to be comparable.
func (s Store) Key() []byte {
	path := filepath.Join(filepath.Dir(s.dir), "runs.key")
	key, err := os.ReadFile(path)
	if err == nil && len(key) > 0 {
		return key
	}
	key = []byte(rand.Text())
	_ = state.WriteFile(path, key)
	return key
}

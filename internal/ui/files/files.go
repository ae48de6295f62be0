// Package files reads and writes what the screen keeps on disk: dismissed banners and saved reports.
package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"llmtop/internal/state"
	"llmtop/internal/ui/scene"
)

// dismissals is the file of the deaths whose banners were put away.
type dismissals struct {
	Schema    int               `json:"schema"`
	Dismissed []scene.Dismissal `json:"dismissed"`
}

// mostDismissals is far more than the deaths of a day, after which none gets a banner anyway.
const mostDismissals = 500

func dismissalsPath() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "dismissed.json"), err
}

// LoadDismissals gives none where the file is missing or damaged: that only brings a banner back.
func LoadDismissals() []scene.Dismissal {
	path, err := dismissalsPath()
	if err != nil {
		return nil
	}
	var file dismissals
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &file) != nil {
		return nil
	}
	return file.Dismissed
}

var storingDismissals sync.Mutex

// StoreDismissals reads the file again first, as another screen may have added to it.
func StoreDismissals(more []scene.Dismissal) error {
	storingDismissals.Lock()
	defer storingDismissals.Unlock()
	path, err := dismissalsPath()
	if err != nil {
		return err
	}
	all := append(LoadDismissals(), more...)
	data, err := json.Marshal(dismissals{Schema: 1, Dismissed: all[max(0, len(all)-mostDismissals):]})
	if err != nil {
		return err
	}
	return state.WriteFile(path, data)
}

// SaveReport writes a new file in the current folder. Where the name is taken, it gets a number.
func SaveReport(name string, report []byte) (string, error) {
	extension := filepath.Ext(name)
	stem, err := filepath.Abs(strings.TrimSuffix(filepath.Base(name), extension))
	if err != nil {
		return "", err
	}
	path := stem + extension
	for n := 2; ; n++ {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			path = fmt.Sprintf("%s-%d%s", stem, n, extension)
			continue
		}
		if err != nil {
			return "", fmt.Errorf("%w: start llmtop in a folder that you can write to, or use llmtop report", err)
		}
		_, err = file.Write(report)
		return path, errors.Join(err, file.Close())
	}
}

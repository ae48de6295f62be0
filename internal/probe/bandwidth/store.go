package bandwidth

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"llmtop/internal/probe/ram"
	"llmtop/internal/sample"
	"llmtop/internal/state"
	"llmtop/internal/text"
)

const storeSchema = 1

// saved is a device's file. One each lets two measurements run without a lock.
type saved struct {
	Schema int       `json:"schema"`
	Device string    `json:"device"`
	Name   string    `json:"name"`
	GBs    float64   `json:"gbs"`
	Bytes  int64     `json:"bytes"`
	At     time.Time `json:"measured_at"`
	Busy   bool      `json:"busy,omitempty"`
}

func (s saved) figure() sample.Bandwidth {
	return sample.Bandwidth{Device: s.Device, GBs: s.GBs, Source: sample.Measured, At: s.At, Busy: s.Busy}
}

func storeDir() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "bandwidth"), err
}

func (s saved) path() (string, error) {
	dir, err := storeDir()
	return filepath.Join(dir, url.PathEscape(s.Device)+".json"), err
}

// earlier is what is saved for the same device.
func (s saved) earlier() (saved, error) {
	path, err := s.path()
	if err != nil {
		return saved{}, err
	}
	return load(path)
}

func (s saved) write() error {
	path, err := s.path()
	if err != nil {
		return err
	}
	s.Schema = storeSchema
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return state.WriteFile(path, append(text, '\n'))
}

// Changed is when a figure was last saved; zero if none ever was.
func Changed() time.Time {
	if dir, err := storeDir(); err == nil {
		if info, err := os.Stat(dir); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// Saved returns the figures that can be read, and what is wrong with the others.
func Saved() ([]sample.Bandwidth, error) {
	dir, err := storeDir()
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var figures []sample.Bandwidth
	failures := []error{err}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		path := filepath.Join(dir, file.Name())
		if s, err := load(path); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w: run llmtop bandwidth again", path, err))
		} else {
			figures = append(figures, s.figure())
		}
	}
	return figures, errors.Join(failures...)
}

// Plausible reports whether any memory could have that bandwidth.
func Plausible(gbs float64) bool { return gbs >= 0.001 && gbs <= 1e6 }

func load(path string) (saved, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > 1<<16 {
		return saved{}, errors.New("is not a measurement")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return saved{}, errors.New("cannot be read")
	}
	return parse(text)
}

func parse(raw []byte) (s saved, err error) {
	err = json.Unmarshal(raw, &s)
	s.Device = text.Clean(s.Device)
	switch {
	case s.Schema > storeSchema:
		return s, errors.New("is from a later llmtop")
	case err != nil || s.Device == "" || !Plausible(s.GBs) || s.At.Year() < 1970 || s.At.UTC().Year() > 9000:
		return s, errors.New("is damaged")
	case s.Device == sample.CPUDevice && s.Name != text.Clean(ram.Processor()): // machines can share a home folder
		return s, errors.New("was measured on another processor")
	}
	return s, nil
}

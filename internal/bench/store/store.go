// Package store keeps runs on disk, a file each.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const extension = ".json"

// Store is a folder of runs.
type Store struct{ dir string }

// At returns the store within llmtop's state folder.
func At(stateDir string) Store { return Store{filepath.Join(stateDir, "runs")} }

// Path is the file of the run with this id.
func (s Store) Path(id string) string { return filepath.Join(s.dir, id+extension) }

// Changed is when a run was last saved or removed; zero if none ever was.
func (s Store) Changed() time.Time {
	info, err := os.Stat(s.dir)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (s Store) ids() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list the saved runs: %w", err)
	}
	var ids []string
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), extension)
		if ok && !strings.HasPrefix(id, ".") {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// List returns the outline of each run, newest first, and an error for each
// file that does not open.
func (s Store) List() (runs []record.Run, damaged []error) {
	ids, err := s.ids()
	if err != nil {
		return nil, []error{err}
	}
	for _, id := range ids {
		run, err := s.load(id)
		if err != nil {
			damaged = append(damaged, err)
			continue
		}
		runs = append(runs, run.Outline())
	}
	slices.SortFunc(runs, func(a, b record.Run) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(b.ID, a.ID)) })
	return runs, damaged
}

// Open reads the run that ref names: an id, a unique prefix of one, "last" or a file.
func (s Store) Open(ref string) (record.Run, error) {
	if ref == "last" {
		return s.last()
	}
	ids, err := s.ids()
	ids = slices.DeleteFunc(ids, func(id string) bool { return ref == "" || !strings.HasPrefix(id, ref) })
	info, missing := os.Stat(ref)
	switch {
	case slices.Contains(ids, ref):
		return s.load(ref)
	case missing == nil && !info.IsDir(), strings.ContainsRune(ref, filepath.Separator):
		return read(ref)
	case err != nil:
		return record.Run{}, err
	case len(ids) == 1:
		return s.load(ids[0])
	case len(ids) > 1:
		return record.Run{}, fmt.Errorf("%q begins %d runs, the newest being %s: give more of the id", ref, len(ids), text.Clean(strings.Join(ids[max(0, len(ids)-3):], ", ")))
	}
	return record.Run{}, fmt.Errorf("no run or file is called %q: `llmtop runs` lists the saved ones", ref)
}

// last is the newest run that opens.
func (s Store) last() (record.Run, error) {
	ids, err := s.ids()
	if err != nil {
		return record.Run{}, err
	}
	var newest record.Run
	for _, id := range slices.Backward(ids) {
		// Ids sort by the second of their start.
		if newest.ID != "" && id < newest.Started.UTC().Format(idTime) {
			break
		}
		run, failed := s.load(id)
		if failed != nil {
			err = cmp.Or(err, failed)
		} else if newest.ID == "" || run.Started.After(newest.Started) {
			newest = run
		}
	}
	if newest.ID == "" {
		return newest, cmp.Or(err, errors.New("no runs are saved yet: make one with `llmtop bench`"))
	}
	return newest, nil
}

func (s Store) load(id string) (record.Run, error) {
	// The lock is tested before the file is read, as a writer releases it only after its last save.
	abandoned := s.abandoned(id)
	run, err := read(s.Path(id))
	if err == nil && run.Status == record.Running && abandoned {
		run.Status = record.Cancelled
		run.Limitations = append(run.Limitations, sample.Note{Code: record.NoteAbandoned, Message: "llmtop was killed during this run; what it had saved is here"})
	}
	return run, err
}

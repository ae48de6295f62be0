package store

import (
	"fmt"
	"os"

	"llmtop/internal/bench/record"
	"llmtop/internal/text"
)

var plainID = text.Pattern(`^\w[\w-]{0,63}$`)

// Keep saves a run that another machine made, under the id that it has there.
// It never replaces one, as the two may share a home folder.
func (s Store) Keep(run record.Run) error {
	if !plainID().MatchString(run.ID) {
		return fmt.Errorf("cannot save the run: %q is no id", run.ID)
	}
	_, err := os.Lstat(s.Path(run.ID))
	if err == nil {
		return nil
	}
	return (&Writer{ID: run.ID, store: s}).Save(run)
}

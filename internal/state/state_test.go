package state

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAFolderThatCannotBeWrittenNamesTheWayOut(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := WriteFile(file, nil); err != nil {
		t.Fatal(err)
	}
	if err := WriteFile(filepath.Join(file, "below"), nil); !errors.Is(err, syscall.ENOTDIR) || !strings.Contains(err.Error(), "XDG_STATE_HOME") {
		t.Errorf("got %v", err)
	}
}

package logbook

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestJournalIsFollowedOnlyWhileItsServerIsWatched(t *testing.T) {
	dir := t.TempDir()
	script := `#!/bin/sh
echo '{"__REALTIME_TIMESTAMP":"1","MESSAGE":"hello"}'
case "$*" in *--follow*) echo $$ > "$0.pid"; exec sleep 600; esac`
	if err := os.WriteFile(filepath.Join(dir, "journalctl"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	until := func(what string, done func() bool) {
		for end := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatal("journalctl never", what)
			}
		}
	}

	shelf := NewShelf(nil, func() {}, nil)
	book := shelf.Unit(t.Context(), "run-1.service", false)
	shelf.Keep([]*Book{book})
	var pid int
	until("followed", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "journalctl.pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	shelf.Keep(nil)
	until("ended", func() bool { return syscall.Kill(pid, 0) != nil })
}

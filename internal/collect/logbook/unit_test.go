package logbook

import (
	"os"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/probe/logs"
)

func TestOnlyUnaskedEndsOfAUnitAreTold(t *testing.T) {
	// What systemd said of a real unit through: kill -SEGV, kill -9, restart, kill, stop, start,
	// systemctl kill -s KILL, a kill at its memory limit, and a restart without its model.
	recorded, err := os.ReadFile("testdata/systemd-252.txt")
	if err != nil {
		t.Fatal(err)
	}
	const exited = "a.service: Main process exited, "
	for name, c := range map[string]struct {
		from, lines string
		want        []int
	}{
		"a real unit":             {"systemd", string(recorded), []int{139, 137, 137, 1}},
		"a core dump":             {"systemd", exited + "code=dumped, status=6/ABRT", []int{134}},
		"a stop that took long":   {"systemd", "Stopping a...\n" + exited + "code=killed, status=9/KILL", nil},
		"a script's plain kill":   {"systemd", exited + "code=exited, status=143/n/a", nil},
		"a server that quotes it": {"llama-server", exited + "code=killed, status=11/SEGV", nil},
	} {
		var s supervisor
		var got []int
		for line := range strings.Lines(c.lines) {
			if a, ok := s.hear(logs.Entry{From: c.from, Text: line}); ok {
				got = append(got, a.ExitCode)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

package logs

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/child"
)

// Entry is one line of systemd's journal.
type Entry struct {
	At time.Time
	// From is the program that wrote it, or "kernel".
	From string
	Text string
	// Boot is the id of the boot that it is from, with no dashes.
	Boot string
	// Podman is set for one of Podman's events.
	Podman PodmanEvent
}

// PodmanEvent is what happened to a container.
type PodmanEvent struct {
	Event    string `json:"PODMAN_EVENT"`
	ID       string `json:"PODMAN_ID"`
	ExitCode string `json:"PODMAN_EXIT_CODE"`
}

// Journal runs journalctl with these arguments until it ends or ctx does.
func Journal(ctx context.Context, entry func(Entry), args ...string) error {
	// Without --all, journalctl prints null for a field of over 4 KiB, which bounds a line.
	cmd := child.Command(ctx, "journalctl", append([]string{
		"--quiet", "--no-pager", "--output=json", "--output-fields=MESSAGE,SYSLOG_IDENTIFIER,PODMAN_EVENT,PODMAN_ID,PODMAN_EXIT_CODE"}, args...)...)
	var complaint string
	cmd.Stderr = &Splitter{Line: func(line string) { complaint = cmp.Or(line, complaint) }}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(out)
	for lines.Scan() {
		if e, ok := parseEntry(lines.Bytes()); ok {
			entry(e)
		}
	}
	err = errors.Join(lines.Err(), out.Close(), cmd.Wait())
	if err != nil && complaint != "" {
		return fmt.Errorf("journalctl: %s", complaint)
	}
	return err
}

func parseEntry(line []byte) (Entry, bool) {
	var e struct {
		Micros  string          `json:"__REALTIME_TIMESTAMP"`
		Boot    string          `json:"_BOOT_ID"`
		From    string          `json:"SYSLOG_IDENTIFIER"`
		Message json.RawMessage `json:"MESSAGE"`
		PodmanEvent
	}
	if json.Unmarshal(line, &e) != nil {
		return Entry{}, false
	}
	var text string
	if bytes.HasPrefix(e.Message, []byte("[")) { // a line with colours comes as an array of bytes
		var raw []byte
		_ = json.Unmarshal(e.Message, &raw) // an array of another kind leaves no text
		text = string(raw)
	} else {
		_ = json.Unmarshal(e.Message, &text) // nor does null
	}
	text = strings.TrimRight(text, "\r\n")             // Podman logs a line with its end
	micros, err := strconv.ParseUint(e.Micros, 10, 57) // more bits could pass the year 9999, which JSON cannot hold
	entry := Entry{At: time.UnixMicro(int64(micros)), From: e.From, Boot: e.Boot, Text: text[:min(len(text), MaxLine)], Podman: e.PodmanEvent}
	return entry, err == nil && text != ""
}

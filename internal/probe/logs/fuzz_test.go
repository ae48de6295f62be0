package logs

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func FuzzLinesAreTheSameHoweverTheyArrive(f *testing.F) {
	f.Add("a\r\n\n"+strings.Repeat("b", 3000)+"\nc", uint8(2))
	f.Add("\x00\x00a\x00\n\x00", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		var got, want []string
		s := Splitter{Line: func(line string) { got = append(got, line) }}
		for chunk := range slices.Chunk([]byte(text), int(size)+1) {
			_, _ = s.Write(chunk)
		}
		s.Flush()
		for line := range strings.Lines(text) {
			line = strings.TrimLeft(line, "\x00") // the hole in a truncated file
			if line == "" {
				continue
			}
			line = strings.TrimSuffix(line, "\n")
			want = append(want, strings.TrimRight(line[:min(len(line), MaxLine)], "\r"))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func FuzzJournalEntry(f *testing.F) {
	f.Add(`{"__REALTIME_TIMESTAMP":"1798200000000000","SYSLOG_IDENTIFIER":"kernel","MESSAGE":[27,91,109,97]}`)
	f.Add(`{"__REALTIME_TIMESTAMP":"9223372036854775807","MESSAGE":"a"}`)
	f.Add(`{"__REALTIME_TIMESTAMP":"-99999999999999999","MESSAGE":"a"}`)
	f.Fuzz(func(t *testing.T, line string) {
		e, ok := parseEntry([]byte(line))
		// One time that JSON cannot hold would stop a whole recording or snapshot.
		if _, err := json.Marshal(e.At); ok && (err != nil || e.Text == "" || len(e.Text) > MaxLine) {
			t.Errorf("got %+v: %v", e, err)
		}
	})
}

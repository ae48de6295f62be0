package netns

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzEnd(f *testing.F) {
	f.Add("0100007F:1F90")
	f.Add("0000000000000000FFFF00000100007F:0050")
	f.Fuzz(func(t *testing.T, text string) {
		end, ok := parseEnd(text)
		if words, _, _ := strings.Cut(text, ":"); ok && (!end.IsValid() || len(words) != 8 && len(words) != 32) {
			t.Errorf("got %s", end)
		}
	})
}

func FuzzCounter(f *testing.F) {
	f.Add("Tcp: InSegs OutSegs\nTcp: 3 -1\n")
	path := filepath.Join(f.TempDir(), "snmp")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if n, ok := counter(path, "Tcp:", "OutSegs"); ok && (n < 0 || !strings.Contains(text, "OutSegs")) {
			t.Errorf("counted %d", n)
		}
	})
}

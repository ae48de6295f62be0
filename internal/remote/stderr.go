package remote

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"unicode"

	"llmtop/internal/text"
)

// tail keeps the end of ssh's stderr.
type tail struct {
	mu   sync.Mutex
	text []byte
	also io.Writer
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.also != nil {
		// The far machine writes here too. Prompts go to the terminal itself.
		_, _ = t.also.Write(bytes.Map(func(r rune) rune {
			if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
				return r
			}
			return -1
		}, p))
	}
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-2048):]
	return len(p), nil
}

// copyTo drops what was kept. From now on it also shows stderr on w, unless w is nil.
func (t *tail) copyTo(w io.Writer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.also, t.text = w, nil
}

// last is the last useful line. When a jump host fails, ssh follows the cause with two vague lines.
func (t *tail) last() (said string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(t.text)) {
		vague := strings.Contains(line, "UNKNOWN port 65535") || strings.HasPrefix(line, "kex_exchange_identification") || strings.HasPrefix(line, "stdio forwarding failed")
		line = text.Scrub(line)
		better := !vague || said == ""
		if line != "" && better {
			said = strings.TrimPrefix(line, "ssh: ")
		}
	}
	return said
}

package screen

import (
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestBareServerFromWorkToDeath(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, server.URL)
	s.See(`○ idle +0 `)
	s.See(`--metrics`)
	stream := server.Generate(t, lab.Request{Tokens: 4000})
	s.See(`● busy +[1-9].* 1/4 `)
	s.See(`decode .* [1-9][\d.]* tok/s`)
	s.See(`RAM .* \d+ MiB of`)
	stream.Cancel()
	s.See(`○ idle +0 `)
	server.Kill()
	s.See(`× down +\w+`)
}

func TestSweepRunsIsCancelledAndIsListed(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, server.URL)
	s.See(`○ idle`)
	s.Press("B").See(`custom sweep`)
	s.Press("\t\t1,2\t16\t16\t1\r").See(`(?s)grid · done.* 1 +16 +\d.* 2 +16 +\d.*One user gets`)

	s.See(`○ idle`)
	s.Press("b").See(`● sweep`)
	s.Press("\x1b").See(`quick · cancelled`)
	lab.Until(t, "free slots", func() bool {
		_, slots := server.Get(t, "/slots")
		return strings.Contains(slots, `"is_processing":false`) && !strings.Contains(slots, `"is_processing":true`)
	})
	s.Press("r").See(`quick +cancelled.*\n.*grid +done`)
	s.Press("j\r").See(`(?s)╭ run .*Results`)
}

func TestMeasuringGivesACeiling(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, server.URL)
	s.See(`m measures the ceiling`)
	s.Press("m").See(`ceiling ~?\d[\d.]* ╌`)
	s.See(`of \d[\d.]*, measured`)
}

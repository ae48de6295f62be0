package screen

import (
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestBareServerFromWorkToDeath(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, lab.NewUser(t), server.URL)
	s.see(`○ idle +0 `)
	s.see(`--metrics`)
	stream := server.Generate(t, lab.Request{Tokens: 4000})
	s.see(`● busy +[1-9].* 1/4 `)
	s.see(`\d decode +[1-9][\d.]*/s`)
	s.see(`memory .* \d+ MiB`)
	stream.Cancel()
	s.see(`○ idle +0 `)
	server.Kill()
	s.see(`× down +\w+`)
}

func TestSweepRunsIsCancelledAndIsListed(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, lab.NewUser(t), server.URL)
	s.see(`○ idle`)
	s.press("B").see(`custom sweep`)
	s.press("\t\t1,2\t16\t16\t1\r").see(`(?s)grid · done.* 1 +16 +\d.* 2 +16 +\d.*One user gets`)

	s.see(`○ idle`)
	s.press("b").see(`● sweep`)
	s.press("\x1b").see(`quick · cancelled`)
	lab.Until(t, "free slots", func() bool {
		_, slots := server.Get(t, "/slots")
		return strings.Contains(slots, `"is_processing":false`) && !strings.Contains(slots, `"is_processing":true`)
	})
	s.press("r").see(`quick +cancelled.*\n.*grid +done`)
	s.press("j\r").see(`(?s)grid · done.*Results`)
}

func TestMeasuringGivesACeiling(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Model: lab.Small})
	s := llmtop(t, lab.NewUser(t), server.URL)
	s.see(`m measures the ceiling`)
	s.press("m").see(`ceiling \d[\d.]* ╌`)
	s.see(`bandwidth .*/\d[\d.]* GB/s`)
}

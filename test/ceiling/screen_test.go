package ceiling

import (
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestFitAndWhyOnTheScreen(t *testing.T) {
	t.Parallel()
	const right, down, escape = "\x1b[C", "\x1b[B", "\x1b"
	const left = "\x1b[D"
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"-c", "32768", "-np", "1"}})
	server.Generate(t, lab.Request{Tokens: 30000}).WaitFor(t, 2)
	screen := terminal.Run(t, lab.NewUser(t).Command(t, "--bandwidth", "10", "--interval", "500ms", server.URL))
	screen.See(`of ceiling`).Press("w").See(`A token takes \S+ ms`).See(`weights in RAM`).See(`KV cache, \d+ tokens deep`)
	screen.Press(escape).See(`f fit`)
	// A token's cache is 512 bytes in f16, and 272 in q8_0.
	screen.Press("f").See(`● fits`).See(`KV[a-z ]* ~?16(\.0)? ?M`).See(`expected speed +~`)
	screen.Press(right).See(`KV[a-z ]* ~?24(\.0)? ?M`).See(`to try it +-c 49152`)
	screen.Press(down + left).See(`KV[a-z ]* ~?1(2\.8|3) ?M`).See(`-c 49152 -ctk q8_0 -ctv q8_0`)
}

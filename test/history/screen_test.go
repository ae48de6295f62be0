package history

import (
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestScreenOpensOnThePastAndRecords(t *testing.T) {
	t.Parallel()
	u, server := lab.NewUser(t), lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	l, metrics := serve(t, u, server.URL)
	server.Generate(t, lab.Request{Tokens: 200}).Wait(t)
	server.Kill()
	lab.Until(t, "it to be down", func() bool { return strings.Contains(metrics(), `state="down"} 1`) })
	l.Stop(t, syscall.SIGTERM)

	s := terminal.Run(t, u.Command(t, server.URL))
	// Only the history knows that this server was ever up.
	s.See("down").Press("e").See(`\d\d:\d\d:\d\d.*(?i:down|crash)`).Press("g").See(`back to now`).Press("q").Exits(0)
	if len(recordings(u)) != 2 {
		t.Errorf("the history has %v", recordings(u))
	}

	terminal.Run(t, u.Command(t, "replay", "--seek", "-100ms")).See("▸ replay").See("down").Press("q").Exits(0)
}

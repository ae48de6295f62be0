package ceiling

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// holdBack lets a server run for a twentieth of the time, until the test ends.
func holdBack(t *testing.T, server *lab.Server) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for t.Context().Err() == nil {
			server.Signal(syscall.SIGSTOP)
			time.Sleep(95 * time.Millisecond)
			server.Signal(syscall.SIGCONT)
			time.Sleep(5 * time.Millisecond)
		}
	}()
}

// An llmtop that starts later knows from the history alone how fast the model was, and under which build.
func TestUsualSpeedIsLearntFromTheHistory(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	u, model := lab.NewUser(t), lab.Small
	measure(t, u, "--device", "cpu", "--sizes-mib", "8", "--iters", "3")
	flags := []string{"-c", "4096", "-np", "1"}
	old := lab.StartLlama(t, lab.Options{Release: lab.Llama9222, Model: model, Args: flags})
	recorder := u.Start(t, "serve", "--listen", "127.0.0.1:0", old.URL)
	w := u.Watch(t, shortRounds, old.URL)
	w.UntilServer(t, "a ceiling", hasCeiling)
	for seed := range uint64(5) {
		old.Generate(t, lab.Request{Prompt: lab.Prompt(8, seed), Tokens: 24}).Wait(t)
		w.Until(t, "the request's end", func(s monitor.Snapshot) bool {
			return slices.ContainsFunc(s.Requests, func(r monitor.Request) bool { return r.State.Ended() })
		})
	}
	w.Next(t)
	w.Stop(t, syscall.SIGTERM)
	recorder.Stop(t, syscall.SIGTERM)
	old.Kill()
	if answer := forecast(t, u, model.Path(t)); answer.ExpectedTokS == nil || answer.ExpectedRange != nil {
		t.Errorf("after the model has run here: %+v", answer)
	}

	upgraded := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Model: model, Args: flags, Port: old.Port})
	w = u.Watch(t, upgraded.URL)
	upgraded.Generate(t, lab.Request{Prompt: lab.Prompt(8, 9), Tokens: 4000}).WaitFor(t, 1)
	holdBack(t, upgraded)
	event := w.UntilEvent(t, monitor.Slow)
	t.Log(event.Message, event.Evidence)
	if !regexp.MustCompile(`is \d+% slower since .+: build \w+ to \d+$`).MatchString(event.Message) {
		t.Errorf("%+v", event)
	}
	if why := u.Run(t, "why", upgraded.URL); !strings.Contains(why.Stdout, "% slower since") {
		t.Errorf("%+v", why)
	}
}

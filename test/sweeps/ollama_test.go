package sweeps

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/test/lab"
)

type resident struct {
	Name    string
	Context int       `json:"context_length"`
	Expires time.Time `json:"expires_at"`
}

func residents(t *testing.T, s *lab.Server) []resident {
	t.Helper()
	var list struct{ Models []resident }
	_, body := s.Get(t, "/api/ps")
	lab.Check(t, json.Unmarshal([]byte(body), &list))
	return list.Models
}

// pin loads a model with a context that is not the default, and returns a check that it alone is still held so.
func pin(t *testing.T, s *lab.Server, model, keepAlive string) (check func(when string)) {
	s.Post(t, "/api/generate", `{"model":"`+model+`","keep_alive":"`+keepAlive+`","options":{"num_ctx":3072}}`)
	want := residents(t, s)[0]
	return func(when string) {
		t.Helper()
		slack := 5 * time.Second
		if keepAlive == "-1s" {
			slack = time.Hour // "for ever" counts from the last request
		}
		if got := residents(t, s); len(got) != 1 || got[0].Name != want.Name || got[0].Context != 3072 || got[0].Expires.Sub(want.Expires).Abs() > slack {
			t.Errorf("%s it holds %v, want %v", when, got, want)
		}
	}
}

// The lab's models fall into repeating one token, at which Ollama gives up.
var varied = []string{"repeat_penalty 1.5"}

func TestOllamaFiguresAreTheServersOwn(t *testing.T) {
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		s := lab.StartOllama(t, lab.Options{Release: release})
		s.Create(t, "other", lab.Tiny)
		// Ollama 0.24 leaves sampling out of its own time, which shows with a smaller model.
		s.Create(t, "pinned", lab.Small)
		check := pin(t, s, "pinned", "-1s")
		runner := lab.JSON(s.Children())
		run := bench(t, lab.NewUser(t), s.URL, trustFlags)
		checkTrust(t, run.Steps[0])
		if check("after a sweep"); lab.JSON(s.Children()) != runner || run.Setups[0].Model != "pinned:latest" || *run.Setups[0].ContextTokens != 3072 {
			t.Errorf("runners %s, then %v; %s", runner, s.Children(), lab.JSON(run.Setups))
		}
	})
}

func TestOllamaGetsItsModelBack(t *testing.T) {
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		s := lab.StartOllama(t, lab.Options{Release: release, Env: []string{"OLLAMA_MAX_LOADED_MODELS=1"}})
		s.Create(t, "heavy", medium, varied...)
		s.Create(t, "pinned", lab.Tiny, varied...)
		check := pin(t, s, "pinned", "47m")
		u := lab.NewUser(t)

		run := bench(t, u, s.URL, "--preset models --gen-tokens 24 --repeat 1")
		check("after the models preset")
		cold, best := run.Steps[0], run.Ranking[0]
		if len(run.Steps) != 8 || cold.Name != summary.Cold || *cold.Requests[0].LoadMs < 50 || cold.Requests[0].Reply == "" ||
			best.Model != "pinned:latest" || best.PeakMemoryBytes == nil || *best.GPUShare != 0 {
			t.Errorf("got %s", lab.JSON(run))
		}

		running := u.Start(t, arguments(s.URL, "--model heavy --gen-tokens 500 --repeat 1000")...)
		lab.Until(t, "the first step", func() bool { return strings.Contains(running.Stderr(), "1 user") })
		if now := residents(t, s); now[0].Name != "heavy:latest" {
			t.Errorf("the sweep evicted nothing: %v", now)
		}
		lab.Decode[record.Run](t, running.Stop(t, syscall.SIGINT), 130)
		check("after Ctrl-C")
	})
}

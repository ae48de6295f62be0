package sweeps

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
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
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		s := lab.StartOllama(t, lab.Options{Release: release})
		s.Create(t, "other", lab.Tiny)
		s.Create(t, "pinned", lab.Model{Width: 1024, Layers: 3})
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
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, release lab.Release) {
		s := lab.StartOllama(t, lab.Options{Release: release, Env: []string{"OLLAMA_MAX_LOADED_MODELS=1"}})
		s.Create(t, "heavy", medium, varied...)
		s.Create(t, "pinned", lab.Tiny, varied...)
		check := pin(t, s, "pinned", "47m")
		u := lab.NewUser(t)

		run := bench(t, u, s.URL, "--preset models --gen-tokens 12 --repeat 1")
		check("after the models preset")
		cold, best := run.Steps[0], run.Ranking[0]
		if len(run.Steps) != 8 || cold.Name != summary.Cold || *cold.Requests[0].LoadMs < 10 || cold.Requests[0].Reply == "" ||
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

// runnerOptions is the command line of Ollama's one runner, less its port.
func runnerOptions(t *testing.T, s *lab.Server) string {
	t.Helper()
	children := s.Children()
	if len(children) != 1 {
		t.Fatalf("its runners are %v", children)
	}
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", children[0]))
	lab.Check(t, err)
	return regexp.MustCompile(`--port \d+`).ReplaceAllString(strings.ReplaceAll(string(line), "\x00", " "), "")
}

func TestOllamasOptionsAreKeptAndPutBack(t *testing.T) {
	t.Parallel()
	s := lab.StartOllama(t, lab.Options{Release: lab.Ollama40})
	s.Create(t, "pinned", lab.Tiny, varied...)
	u := lab.NewUser(t)
	for _, options := range []string{`"num_ctx":3072,"num_gpu":0,"num_batch":64,"use_mmap":true`, `"num_ctx":3072`} {
		request := `{"model":"pinned","keep_alive":"47m","options":{` + options + `}}`
		s.Post(t, "/api/generate", request)
		want, runner := runnerOptions(t, s), lab.JSON(s.Children())

		run := bench(t, u, s.URL, "--gen-tokens 8 --repeat 1")
		if lab.JSON(s.Children()) != runner || noted(run.Limitations, "options_hidden") {
			t.Errorf("with %s the model was reloaded: %s", options, lab.JSON(run.Limitations))
		}

		run = bench(t, u, s.URL, "--gen-tokens 8 --repeat 1 --context 1024")
		if got := runnerOptions(t, s); got != want || noted(run.Limitations, "not_restored") {
			t.Errorf("it was\n%s\nand is\n%s\n%s", want, got, lab.JSON(run.Limitations))
		}
		runner = lab.JSON(s.Children())
		if s.Post(t, "/api/generate", request); lab.JSON(s.Children()) != runner {
			t.Errorf("the next request with %s reloaded the model", options)
		}
	}
}

func TestOllamasOptionsArePutBackAfterCtrlC(t *testing.T) {
	t.Parallel()
	s := lab.StartOllama(t, lab.Options{Release: lab.Ollama40})
	s.Create(t, "pinned", lab.Tiny, varied...)
	s.Post(t, "/api/generate", `{"model":"pinned","keep_alive":-1,"options":{"num_ctx":3072,"num_batch":64}}`)
	want := runnerOptions(t, s)
	running := lab.NewUser(t).Start(t, arguments(s.URL, "--vary ctx=1024,2048 --rounds 100 --prompt-tokens 16 --gen-tokens 8")...)
	lab.Until(t, "the second setting's load", func() bool { return strings.Contains(s.Log(), " -c 2048 ") })
	run := lab.Decode[record.Run](t, running.Stop(t, syscall.SIGINT), 130)
	if got := runnerOptions(t, s); got != want || noted(run.Limitations, "not_restored") || noted(run.Limitations, "context_changed") {
		t.Errorf("it was\n%s\nand is\n%s\n%s", want, got, lab.JSON(run.Limitations))
	}
}

// lastLoad is what an older Ollama last asked of a runner, and how many loads there have been.
func lastLoad(t *testing.T, s *lab.Server) (request string, count int) {
	t.Helper()
	loads := regexp.MustCompile(`\{Operation:commit [^}]*\}`).FindAllString(s.Log(), -1)
	if len(loads) == 0 {
		t.Fatal("the log tells of no load")
	}
	return loads[len(loads)-1], len(loads)
}

func TestAnOlderOllamasOptionsAreReadFromItsLog(t *testing.T) {
	t.Parallel()
	s := lab.StartOllama(t, lab.Options{Release: lab.Ollama24})
	s.Create(t, "pinned", lab.Tiny, varied...)
	request := `{"model":"pinned","keep_alive":"47m","options":{"num_ctx":3072,"num_batch":64,"use_mmap":true}}`
	s.Post(t, "/api/generate", request)
	want, _ := lastLoad(t, s)
	u := lab.NewUser(t)

	run := bench(t, u, s.URL, "--gen-tokens 8 --repeat 1")
	if _, loads := lastLoad(t, s); loads != 1 || noted(run.Limitations, "options_hidden") {
		t.Errorf("%d loads: %s", loads, lab.JSON(run.Limitations))
	}

	run = bench(t, u, s.URL, "--gen-tokens 8 --repeat 1 --context 1024")
	if swept := strings.Replace(want, "KvSize:3072", "KvSize:1024", 1); !strings.Contains(s.Log(), swept) {
		t.Errorf("the sweep never loaded %s", swept)
	}
	s.Post(t, "/api/generate", request)
	// The sweep loaded it, and put it back. The client's next request must not load it again.
	if got, loads := lastLoad(t, s); got != want || loads != 3 || noted(run.Limitations, "not_restored") {
		t.Errorf("it was\n%s\nand after %d loads is\n%s\n%s", want, loads, got, lab.JSON(run.Limitations))
	}
}

func TestOptionsAreReadFromTheLogOfAnOllamaOutOfSight(t *testing.T) {
	t.Parallel()
	s := lab.StartOllama(t, lab.Options{Release: lab.Ollama40})
	s.Create(t, "pinned", lab.Tiny, varied...)
	s.Post(t, "/api/generate", `{"model":"pinned","options":{"num_gpu":0,"num_batch":64,"use_mmap":true}}`)
	runner := lab.JSON(s.Children())
	run := bench(t, lab.NewUser(t), lab.Serve(t, proxyTo(t, s)), "--gen-tokens 8 --repeat 1 --log "+s.LogPath)
	if lab.JSON(s.Children()) != runner || noted(run.Limitations, "options_hidden") {
		t.Errorf("the model was reloaded: %s", lab.JSON(run.Limitations))
	}
}

func TestAnOlderOllamaWithNoLogIsSaidToHideItsOptions(t *testing.T) {
	t.Parallel()
	s := lab.StartOllama(t, lab.Options{Release: lab.Ollama24, NoLog: true})
	s.Create(t, "pinned", lab.Tiny, varied...)
	s.Post(t, "/api/generate", `{"model":"pinned","options":{"num_batch":64}}`)
	result := lab.NewUser(t).Run(t, arguments(s.URL, "--gen-tokens 8 --repeat 1")...)
	warning, _, _ := strings.Cut(result.Stderr, "warming up")
	if run := lab.Decode[record.Run](t, result, 0); !strings.Contains(warning, "num_batch") || !noted(run.Limitations, "options_hidden") ||
		strings.Contains(result.Stderr, "as it was") || !strings.Contains(result.Stderr, "second Ctrl-C") {
		t.Errorf("%s%s", result.Stderr, lab.JSON(run.Limitations))
	}
}

// Package prometheus_test runs `llmtop serve`, a real Prometheus, and the files in contrib.
package prometheus_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

type served struct {
	*lab.Llmtop
	client lab.Client
}

var announced = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/metrics`)

func serve(t *testing.T, args ...string) *served {
	s := &served{Llmtop: lab.NewUser(t).Start(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)}
	lab.Until(t, "llmtop says where it listens", func() bool { return announced.MatchString(s.Stderr()) || !s.Running() })
	if !s.Running() {
		t.Fatal(s.Stderr())
	}
	s.client.URL = announced.FindStringSubmatch(s.Stderr())[1]
	return s
}

// until scrapes until a line matches.
func (s *served) until(t *testing.T, line string) (page string) {
	t.Helper()
	want := regexp.MustCompile(`(?m)^` + line + `$`)
	lab.Until(t, "the page has "+line, func() bool {
		_, page = s.client.Get(t, "/metrics")
		return want.MatchString(page)
	})
	return page
}

func run(t *testing.T, stdin, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), lab.Program(t, program), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s %s: %v\n%s", program, args, err, said)
	}
}

func TestScrapesNeverTouchAServer(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	mock := lab.MockLlama("m")
	s := serve(t, lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		mock.ServeHTTP(w, r)
	})), lab.Serve(t, lab.Hang))
	s.until(t, `llmtop_generated_tokens_total\{.*\} [1-9]\d*`)
	before := asked.Load()
	const scrapes = 500
	for range scrapes {
		if status, _ := s.client.Get(t, "/metrics"); status != http.StatusOK {
			t.Fatalf("HTTP %d", status)
		}
	}
	if n := asked.Load() - before; n > scrapes/5 {
		t.Errorf("%d scrapes came with %d requests to the server", scrapes, n)
	}
	if result := s.Stop(t, syscall.SIGTERM); result.Stdout != "" {
		t.Errorf("printed %q", result.Stdout)
	}
}

func TestListensOnLoopbackByDefault(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	user := lab.NewUser(t)
	s := &served{Llmtop: user.Start(t, "serve"), client: lab.Client{URL: "http://127.0.0.1:9877"}}
	s.until(t, `llmtop_host_up\{.*\} 1`)
	s.until(t, `llmtop_source_up\{source="history"\} 1`)
	s.until(t, `llmtop_source_up\{source="containers"\} 0`) // nothing listens at the user's DOCKER_HOST
	// Another loopback address reaches a listener on all addresses.
	if status, _ := (&lab.Client{URL: "http://127.0.0.2:9877"}).Get(t, "/metrics"); status != 0 {
		t.Error("it listens on more than 127.0.0.1")
	}
	if second := user.Run(t, "serve"); second.Code != 1 || !strings.Contains(second.Stderr, "--listen") {
		t.Errorf("a second one ends with %+v", second)
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	target := lab.Serve(t, lab.MockLlama("m"))
	for _, args := range [][]string{
		{"--listen", "nowhere"}, {"--listen", ""}, {"--listen", "127.0.0.1:99999"}, {"--on-event", "no-such-program"}, {"--on-event", "cat | cat"}, {"--on-event", ""},
	} {
		result := lab.NewUser(t).Run(t, append([]string{"serve", "--listen", "127.0.0.1:0", target}, args...)...)
		if result.Code != 2 || !strings.Contains(result.Stderr, args[0]) {
			t.Errorf("%q ends with %+v", args, result)
		}
	}
}

func TestHungEventCommandGetsItsEventAndDelaysNothing(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{})
	file := filepath.Join(t.TempDir(), "events")
	s := serve(t, server.URL, "--on-event", fmt.Sprintf(`sh -c 'cat > "$0"; sleep 600' %q`, file))
	s.until(t, `llmtop_state\{.*state="idle"\} 1`)
	server.Stop(t)
	var event monitor.Event
	lab.Until(t, "the command has an event", func() bool {
		text, _ := os.ReadFile(file)
		return json.Unmarshal(text, &event) == nil
	})
	if event.ServerID == nil || !strings.HasSuffix(*event.ServerID, fmt.Sprint(server.Port)) {
		t.Errorf("event %+v", event)
	}
	s.until(t, `llmtop_server_up\{.*\} 0`)
	server.Restart(t)
	s.until(t, `llmtop_server_up\{.*\} 1`)
	if result := s.Stop(t, syscall.SIGINT); !strings.Contains(result.Stderr, "as llmtop ends") {
		t.Errorf("the command was not still running: %+v", result)
	}
}

func TestOllamaGetsATokenCounter(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, r lab.Release) {
		t.Parallel()
		server := lab.StartOllama(t, lab.Options{Release: r})
		server.Create(t, "small", lab.Small)
		server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
		s := serve(t, server.URL)
		s.until(t, `llmtop_generated_tokens_total\{.*engine="ollama",model="small:latest"\} 0`)
		stream := server.Generate(t, lab.Request{Tokens: 2000})
		if s.until(t, `llmtop_generated_tokens_total\{.*\} [1-9]\d*`); stream.Ended() {
			t.Error("the counter moved only once the reply had ended")
		}
	})
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	run(t, "", "promtool", "test", "rules", "../../contrib/alerts_test.yml")
}

// Package usage_test runs `llmtop requests` and `llmtop usage` on what `llmtop serve` recorded of real servers.
package usage_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/usage"
	"llmtop/test/lab"
)

var releases = []lab.Release{lab.NewestLlama, lab.Llama9222, lab.Ollama40}

func start(t *testing.T, r lab.Release) *lab.Server {
	if !r.IsOllama() {
		return lab.StartLlama(t, lab.Options{Release: r, Args: []string{"-np", "2", "-c", "4096"}})
	}
	server := lab.StartOllama(t, lab.Options{Release: r, Env: []string{"OLLAMA_KEEP_ALIVE=1h"}})
	server.Create(t, "m", lab.Tiny)
	return server
}

// totals are what the replies told their client.
type totals struct {
	mu                    sync.Mutex
	requests, prompt, gen int64
}

func (c *totals) ask(t *testing.T, server *lab.Server, prompt string, tokens int) {
	path, body := "/completion", map[string]any{"prompt": prompt, "n_predict": tokens}
	if server.Ollama {
		path = "/api/generate"
		body = map[string]any{"model": server.Model, "prompt": prompt, "raw": true, "stream": false, "options": map[string]int{"num_predict": tokens}}
	}
	status, text := server.Post(t, path, lab.JSON(body))
	var reply struct {
		LlamaPrompt  int64 `json:"tokens_evaluated"`
		LlamaGen     int64 `json:"tokens_predicted"`
		OllamaPrompt int64 `json:"prompt_eval_count"`
		OllamaGen    int64 `json:"eval_count"`
	}
	if err := json.Unmarshal([]byte(text), &reply); err != nil || status != http.StatusOK {
		t.Errorf("HTTP %d: %s", status, text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	c.prompt += reply.LlamaPrompt + reply.OllamaPrompt
	c.gen += reply.LlamaGen + reply.OllamaGen
}

// traffic is a growing conversation, replies of one token, and three clients at once.
func (c *totals) traffic(t *testing.T, server *lab.Server, seed uint64) {
	for turn := range 3 {
		c.ask(t, server, lab.Prompt(60+20*turn, seed), 12)
		c.ask(t, server, lab.Prompt(5, seed+uint64(turn)+1), 1)
	}
	var clients sync.WaitGroup
	for client := range 3 {
		clients.Go(func() { c.ask(t, server, lab.Prompt(30, seed+uint64(client)+10), 40) })
	}
	clients.Wait()
}

// recorder is a running `llmtop serve`.
type recorder struct {
	*lab.Llmtop
	client lab.Client
}

func record(t *testing.T, u *lab.User, targets ...string) *recorder {
	address := fmt.Sprint("127.0.0.1:", lab.FreePort(t))
	r := &recorder{u.Start(t, append([]string{"serve", "--interval", "250ms", "--listen", address}, targets...)...), lab.Client{URL: "http://" + address}}
	r.until(t, `llmtop_state\{.*state="idle"\} 1`)
	return r
}

func (r *recorder) until(t *testing.T, line string) (page string) {
	t.Helper()
	want := regexp.MustCompile(`(?m)^` + line + `$`)
	defer func() {
		if t.Failed() {
			t.Log(regexp.MustCompile(`(?m)^llmtop_requests_total.*$`).FindAllString(page, -1), r.Stderr())
		}
	}()
	lab.Until(t, "the metrics have "+line, func() bool {
		_, page = r.client.Get(t, "/metrics")
		return want.MatchString(page)
	})
	return page
}

func (r *recorder) untilDone(t *testing.T, requests int64) (page string) {
	t.Helper()
	return r.until(t, fmt.Sprintf(`llmtop_requests_total\{.*outcome="done"\} %d`, requests))
}

func linesOf[T any](t testing.TB, text string) (list []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var v T
		lab.Check(t, json.Unmarshal([]byte(line), &v))
		list = append(list, v)
	}
	return list
}

func run[T any](t testing.TB, u *lab.User, args ...string) []T {
	t.Helper()
	result := u.Run(t, append(args, "--json")...)
	if result.Code != 0 {
		t.Fatalf("%v: %+v", args, result)
	}
	return linesOf[T](t, result.Stdout)
}

func (c *totals) check(t *testing.T, u *lab.User, args ...string) {
	t.Helper()
	lines := run[usage.Line](t, u, append([]string{"usage", "--since", "1h"}, args...)...)
	var requests, prompt, gen int64
	for _, l := range lines {
		requests, prompt, gen = requests+maybe.Value(l.Requests), prompt+maybe.Value(l.PromptTokens), gen+maybe.Value(l.GenTokens)
		if slices.Contains(l.Estimated, usage.FigureGenTokens) || slices.Contains(l.Estimated, usage.FigurePromptTokens) {
			t.Errorf("%v: the tokens are estimates: %s", args, lab.JSON(l))
		}
	}
	if requests != c.requests || prompt != c.prompt || gen != c.gen {
		t.Errorf("%v: the clients had %d requests, %d prompt tokens and %d of reply, and usage says\n%s\n%s",
			args, c.requests, c.prompt, c.gen, lab.JSON(lines), u.Run(t, "requests").Stdout)
	}
}

func TestUsageSumsToTheClientsTotals(t *testing.T) {
	t.Parallel()
	lab.Each(t, func(r lab.Release) bool { return slices.Contains(releases, r) }, func(t *testing.T, r lab.Release) {
		t.Parallel()
		u, server := lab.NewUser(t), start(t, r)
		var clients totals
		first := record(t, u, server.URL)
		clients.traffic(t, server, 100)
		page := first.untilDone(t, clients.requests)
		first.until(t, fmt.Sprintf(`llmtop_request_first_token_seconds_count\{.*\} %d`, clients.requests))
		first.until(t, fmt.Sprintf(`llmtop_request_duration_seconds_bucket\{.*le="\+Inf"\} %d`, clients.requests))
		if caller := filepath.Base(os.Args[0]); strings.Contains(page, caller) {
			t.Errorf("the metrics name the caller %s", caller)
		}
		clients.check(t, u, server.URL)

		// The next llmtop finds those requests in the log, and must not count them again.
		first.Stop(t, syscall.SIGTERM)
		before := clients.requests
		second := record(t, u, server.URL)
		follow := u.Start(t, "requests", "--json", "--follow", server.URL)
		lab.Until(t, "--follow has printed the past", func() bool { return follow.Stdout() != "" })
		clients.traffic(t, server, 200)
		second.untilDone(t, clients.requests-before)
		for _, by := range usage.Groupings {
			clients.check(t, u, "--by", string(by))
		}

		listed := run[monitor.Request](t, u, "requests")
		lab.Until(t, "--follow has printed all", func() bool { return strings.Count(follow.Stdout(), "\n") >= len(listed) })
		followed := linesOf[monitor.Request](t, follow.Stop(t, syscall.SIGINT).Stdout)
		if int64(len(listed)) != clients.requests || len(followed) != len(listed) {
			t.Fatalf("of %d requests, %d are listed and %d were followed", clients.requests, len(listed), len(followed))
		}
		if last := run[monitor.Request](t, u, "requests", "--last", "4"); lab.JSON(last) != lab.JSON(listed[len(listed)-4:]) {
			t.Errorf("the last four are %s", lab.JSON(last))
		}
		if other := run[usage.Line](t, u, "usage", lab.Serve(t, lab.MockLlama("other"))); len(other) > 0 {
			t.Errorf("another target has %s", lab.JSON(other))
		}
	})
}

// reach has ssh:// targets run llmtop as the user far, in place of a login.
func reach(t *testing.T, near, far *lab.User) {
	var script bytes.Buffer
	script.WriteString("#!/bin/sh\nexec env -i")
	for _, setting := range far.Env {
		fmt.Fprintf(&script, " '%s'", setting)
	}
	fmt.Fprintf(&script, " '%s' agent\n", far.Binary)
	path := filepath.Join(near.Home, "ssh")
	lab.Check(t, os.WriteFile(path, script.Bytes(), 0o600))
	near.Env = append(near.Env, "LLMTOP_SSH=sh "+path)
}

func TestRequestsCrossSSHAndCountOnce(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	near, far, server := lab.NewUser(t), lab.NewUser(t), start(t, lab.NewestLlama)
	reach(t, near, far)
	var clients totals
	there := record(t, far)
	clients.traffic(t, server, 100)
	each := clients.requests
	there.untilDone(t, each)
	clients.check(t, near, "ssh://gpu-box")

	// Both machines record the next requests, and only the watcher the last.
	here := record(t, near, "ssh://gpu-box")
	clients.traffic(t, server, 200)
	there.untilDone(t, 2*each)
	here.untilDone(t, each)
	here.Stop(t, syscall.SIGTERM)
	there.Stop(t, syscall.SIGTERM)
	here = record(t, near, "ssh://gpu-box")
	clients.traffic(t, server, 300)
	here.untilDone(t, each)
	clients.check(t, near, "--by", "server", "ssh://gpu-box")

	listed := run[monitor.Request](t, near, "requests", "ssh://gpu-box")
	elsewhere := slices.ContainsFunc(listed, func(r monitor.Request) bool { return !strings.HasPrefix(r.ID, "gpu-box/") })
	if int64(len(listed)) != clients.requests || elsewhere {
		t.Errorf("of %d requests, these are listed: %s", clients.requests, lab.JSON(listed))
	}
}

func TestBadInputSaysWhatWouldDo(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	for command, want := range map[string]string{
		"usage --by user":       "use server, model, caller, hour or day",
		"usage --since soon":    "--since must be today",
		"requests --since -1h":  "--since must be today",
		"requests --last 0":     "--last must be 1 or more",
		"usage ftp://127.0.0.1": "ftp",
	} {
		if r := u.Run(t, strings.Fields(command)...); r.Code != 2 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v", command, r)
		}
	}
	for _, command := range []string{"usage", "requests"} {
		if r := u.Run(t, command); r.Code != 0 || r.Stdout != "" || !strings.Contains(r.Stderr, "nothing was ever recorded") {
			t.Errorf("%s with no history: %+v", command, r)
		}
	}
	for _, price := range []string{"-1", "nan", "inf"} {
		u.WriteConfig(t, "price_per_kwh = "+price)
		if r := u.Run(t, "usage"); r.Code == 0 || !strings.Contains(r.Stderr, "price_per_kwh must be") {
			t.Errorf("a price of %s: %+v", price, r)
		}
	}
}

// Package history tests recording, replay and the demo through the binary.
package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func lines[T any](t testing.TB, r lab.Result) (list []T) {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	for line := range strings.Lines(r.Stdout) {
		var v T
		lab.Check(t, json.Unmarshal([]byte(line), &v))
		list = append(list, v)
	}
	return list
}

func replayed(t testing.TB, u *lab.User, args ...string) []monitor.Snapshot {
	t.Helper()
	return lines[monitor.Snapshot](t, u.Run(t, append([]string{"replay", "--json"}, args...)...))
}

func recordings(u *lab.User) []string {
	files, _ := filepath.Glob(u.StateDir + "/history/*.jsonl.gz")
	return files
}

const round = 200 * time.Millisecond

// serve starts `llmtop serve`, and returns once it has made some rounds.
func serve(t testing.TB, u *lab.User, args ...string) (l *lab.Llmtop, metrics func() string) {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", lab.FreePort(t))
	l = u.Start(t, append([]string{"serve", "--listen", address, "--interval", round.String()}, args...)...)
	metrics = func() string {
		_, body := (&lab.Client{URL: "http://" + address}).Get(t, "/metrics")
		return body
	}
	lab.Until(t, "serve to have a rate", func() bool { return strings.Contains(metrics(), "\nllmtop_generated_tokens_total") })
	return l, metrics
}

// moves waits for a few more rounds of a busy server.
func moves(t testing.TB, metrics func() string) {
	t.Helper()
	tokens := regexp.MustCompile(`\nllmtop_generated_tokens_total.*`)
	for range 3 {
		before := tokens.FindString(metrics())
		lab.Until(t, "another round", func() bool { return tokens.FindString(metrics()) != before })
	}
}

func TestReplayPrintsWhatWatchDidAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	server := lab.StartLlama(t, lab.Options{Release: lab.OldestLlama, Args: []string{"--metrics", "--slots", "--api-key", "hunter2", "--override-kv", "general.author=str:unlisted"}})
	file := u.Home + "/bug report.gz"
	w := u.Watch(t, "--record", file, "--api-key", "hunter2", server.URL)
	w.Next(t)
	tokens := server.Generate(t, lab.Request{Tokens: 400, Prompt: "PRIVATE words"}).Wait(t)
	w.UntilServer(t, "the tokens", func(s monitor.Server) bool { return s.GeneratedTokens != nil && *s.GeneratedTokens == int64(tokens) })
	server.Kill()
	w.UntilState(t, monitor.Down)
	watched := w.Stop(t, syscall.SIGINT).Stdout
	replayed := u.Run(t, "replay", "--json", file)
	callers := regexp.MustCompile(`"caller":\{.*?\}`) // a recording has numbers for them
	same := strings.HasPrefix(callers.ReplaceAllString(replayed.Stdout, ""), callers.ReplaceAllString(watched, ""))
	if !same || replayed.Code != 0 {
		t.Errorf("watch printed\n%s\nreplay printed\n%+v", watched, replayed)
	}

	packed, _ := os.ReadFile(file)
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	lab.Check(t, err)
	text, err := io.ReadAll(zip)
	lab.Check(t, err)
	for _, secret := range []string{"hunter2", "unlisted", "PRIVATE", "history.test", u.Home} {
		if bytes.Contains(text, []byte(secret)) {
			t.Errorf("the recording holds %q", secret)
		}
	}
	if r := u.Run(t, "watch", "--record", file, server.URL); r.Code != 1 || !strings.Contains(r.Stderr, "exists") || len(recordings(u)) > 0 {
		t.Errorf("recording over it gave %+v; the history has %v", r, recordings(u))
	}
}

func TestTwoAtOnceRecordOnceAndOneTakesOver(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	first, metrics := serve(t, u, target)
	moves(t, metrics)
	second, metrics := serve(t, u, target)
	if r := u.Run(t, "doctor", target); !strings.Contains(r.Stdout, fmt.Sprintf("pid %d is recording", first.PID)) {
		t.Errorf("doctor: %+v", r)
	}
	lab.Until(t, "a block", func() bool {
		info, err := os.Stat(recordings(u)[0])
		return err == nil && info.Size() > 0
	})
	moves(t, metrics)
	killed := time.Now()
	first.Stop(t, syscall.SIGKILL)
	lab.Until(t, "the second to take over", func() bool { return len(recordings(u)) == 2 })
	moves(t, metrics)
	second.Stop(t, syscall.SIGTERM)

	all := replayed(t, u)
	span := all[len(all)-1].Time.Sub(all[0].Time)
	if !slices.IsSortedFunc(all, func(a, b monitor.Snapshot) int { return a.Time.Compare(b.Time) }) || len(all) > int(span/round)+3 {
		t.Errorf("%d snapshots in %v, or out of order", len(all), span)
	}
	if tokens := *all[len(all)-1].Servers[0].GeneratedTokens; float64(tokens) > 1.1*lab.MockRate*span.Seconds() {
		t.Errorf("%d tokens in %v", tokens, span)
	}
	if !all[0].Time.Before(killed) || !all[len(all)-1].Time.After(killed) {
		t.Errorf("the history runs from %v for %v, and the kill was at %v", all[0].Time, span, killed)
	}
	if r := u.Run(t, "doctor", target); !strings.Contains(r.Stdout, "nothing is recording") || !strings.Contains(r.Stdout, " serve") {
		t.Errorf("doctor: %+v", r)
	}
}

func TestEventsAnswerFromHistory(t *testing.T) {
	t.Parallel()
	u, server := lab.NewUser(t), lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	l, metrics := serve(t, u, server.URL)
	killed := time.Now()
	server.Kill()
	lab.Until(t, "it to be down", func() bool { return strings.Contains(metrics(), `state="down"} 1`) })
	l.Stop(t, syscall.SIGTERM)
	stopped := time.Now()
	var events []monitor.Event
	lab.Until(t, "a gap after the end", func() bool {
		events = lines[monitor.Event](t, u.Run(t, "events", "--json", "--since", "12h", server.URL))
		return len(events) > 2 && events[len(events)-1].Kind == monitor.Gap
	})
	isItsEnd := func(e monitor.Event) bool {
		ended := e.Kind == monitor.WentDown || e.Kind == monitor.Crash
		return ended && e.Time.After(killed.Add(-time.Second)) && e.Time.Before(stopped)
	}
	beginsWithAGap := events[0].Kind == monitor.Gap && killed.Sub(events[0].Time) > 11*time.Hour
	if !beginsWithAGap || !isItsEnd(events[1]) {
		t.Errorf("killed at %v, got %s", killed, lab.JSON(events))
	}
}

func TestEventsOfATargetLeaveOutKillsOfNoServer(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	store, now := history.OpenStore(u.StateDir+"/history", history.DefaultLimits, nil), time.Now()
	for _, s := range []sample.Sample{
		{Start: &sample.Start{Interval: time.Second}},
		{Death: &sample.Death{At: now, Past: true, Accounts: []sample.Account{{By: sample.KernelLog, At: now, PID: 7, Process: "stranger"}}}},
		{Tick: &sample.Tick{}},
	} {
		s.Host, s.Time = probe.Hostname(), now
		store.Add(s)
	}
	lab.Check(t, store.Close())
	if all := replayed(t, u); len(all[0].Events) != 1 {
		t.Fatalf("the history holds %+v", all)
	}
	if r := u.Run(t, "events", "--json", "--since", "1d", target); strings.Contains(r.Stdout, "oom_kill") || !strings.Contains(r.Stdout, `"gap"`) {
		t.Errorf("%+v", r)
	}
}

// `llmtop events` shares the collector of `serve`, and has it look for the kills of any server.
func TestServeWithATargetRecordsNoOtherServersKill(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	lab.NeedRoot(t)
	kernelLog := filepath.Join(t.TempDir(), "kmsg")
	lab.Check(t, os.WriteFile(kernelLog, []byte(`6,1,1,-;oom-kill:constraint=CONSTRAINT_NONE,global_oom,task_memcg=/other.service,task=llama-server,pid=7
3,2,1,-;Out of memory: Killed process 7 (llama-server) total-vm:9kB, anon-rss:8kB
`), 0o644))
	lab.Check(t, exec.CommandContext(t.Context(), "mount", "--bind", kernelLog, "/dev/kmsg").Run())
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	l, _ := serve(t, u, target)
	if r := u.Run(t, "events", "--json", "--since", "3650d"); !strings.Contains(r.Stdout, "other.service") {
		t.Fatalf("the kill was not found: %+v", r)
	}
	// A recorded death is replayed at the end of its round.
	lines[monitor.Snapshot](t, u.Run(t, "watch", "--json", "--count", "3", "--interval", round.String(), target))
	l.Stop(t, syscall.SIGTERM)
	for _, s := range replayed(t, u) {
		if slices.ContainsFunc(s.Events, func(e monitor.Event) bool { return e.IsDeath() }) {
			t.Errorf("the history holds %s", lab.JSON(s.Events))
		}
	}
}

func TestDamageBehindACacheIsTold(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	for range 2 {
		l, _ := serve(t, u, target)
		l.Stop(t, syscall.SIGTERM)
	}
	commands := [][]string{{"events", target}, {"doctor", target}}
	for _, args := range commands {
		if r := u.Run(t, args...); strings.Contains(r.Stdout+r.Stderr, "damaged") {
			t.Errorf("before any damage: %+v", r)
		}
	}
	file := recordings(u)[0]
	_, err := os.Stat(strings.TrimSuffix(file, ".jsonl.gz") + ".cache")
	lab.Check(t, err)
	data, err := os.ReadFile(file)
	lab.Check(t, err)
	data[len(data)/2] ^= 1
	lab.Check(t, os.WriteFile(file, data, 0o600))
	for _, args := range commands {
		if r := u.Run(t, args...); r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, file+" are damaged") {
			t.Errorf("%s: %+v", args[0], r)
		}
	}
}

func TestRecordingCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	l, _ := serve(t, u, "--no-record", target)
	l.Stop(t, syscall.SIGTERM)
	u.WriteConfig(t, "history_days = 0\n")
	l, _ = serve(t, u, target)
	l.Stop(t, syscall.SIGTERM)
	if _, err := os.Stat(u.StateDir + "/history"); err == nil {
		t.Error("there is a history")
	}
	if r := u.Run(t, "replay", "--json"); r.Code != 1 || !strings.Contains(r.Stderr, "nothing was recorded") {
		t.Errorf("replay: %+v", r)
	}
}

func TestUnwritableHistoryNamesTheWayOut(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUserAs(t, 61001), lab.Serve(t, lab.MockLlama("m"))
	lab.Check(t, os.Chmod(u.Home, 0o555))
	l, _ := serve(t, u, target)
	if r := l.Stop(t, syscall.SIGTERM); strings.Count(r.Stderr, "permission denied: set XDG_STATE_HOME") != 1 {
		t.Errorf("serve: %+v", r)
	}
	if r := u.Run(t, "doctor", target); !strings.Contains(r.Stdout, "cannot be written") {
		t.Errorf("doctor: %+v", r)
	}
}

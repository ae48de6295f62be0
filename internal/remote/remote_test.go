package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
)

// Run as "llmtop agent", the test binary is an agent with a fake collector.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "agent" {
		os.Exit(m.Run())
	}
	_ = Agent{Version: "9.9", Begin: beginFake}.Serve(context.Background(), os.Stdin, os.Stdout)
}

func beginFake(hello Hello, emit func(sample.Sample)) (func(context.Context), map[string]Handler, error) {
	skew, _ := time.ParseDuration(os.Getenv("FAKE_SKEW"))
	run := func(ctx context.Context) {
		emit(sample.Sample{Host: "its-own-name", Time: time.Now(), Start: &sample.Start{Interval: hello.Interval, Version: "9\x1b[2J.9"}})
		for ctx.Err() == nil {
			now := time.Now().Add(skew)
			emit(sample.Sample{Time: now, Death: &sample.Death{At: now.Add(-time.Minute)}})
			time.Sleep(hello.Interval)
		}
	}
	return run, map[string]Handler{
		"count": Handle(func(ctx context.Context, to int, progress func(int)) (string, error) {
			for i := range to {
				progress(i)
			}
			<-ctx.Done()
			return "kept", ctx.Err()
		}),
		"long": Handle(func(_ context.Context, n int, _ func(int)) (string, error) { return strings.Repeat("x", n), nil }),
		"echo": Handle(func(_ context.Context, m map[string]string, _ func(int)) (map[string]string, error) { return m, nil }),
		"exit": Handle(func(context.Context, int, func(int)) (int, error) { os.Exit(1); return 0, nil }),
	}, nil
}

// machine is a home folder, and a stand-in for ssh that runs the command there after prelude.
func machine(t *testing.T, prelude string, installed bool) (home string, options Options) {
	home = t.TempDir()
	if installed {
		self, _ := os.Executable()
		_ = os.MkdirAll(home+"/go/bin", 0o700)
		_ = os.Symlink(self, home+"/go/bin/llmtop")
	}
	script := fmt.Sprintf("export HOME=%q PATH=%[1]q:/usr/bin:/bin\nfor last; do :; done\n%s\neval \"exec $last\"", home, prelude)
	return home, Options{SSH: []string{"sh", "-c", script, "ssh"}, Interval: 20 * time.Millisecond, Messages: io.Discard}
}

func connect(t *testing.T, options Options) *Link {
	return Connect(t.Context(), []Target{{Name: "far", Host: "far"}}, options)[0]
}

// follow runs l, and returns a function that waits for a sample.
func follow(t *testing.T, l *Link) func(func(sample.Sample) bool) sample.Sample {
	samples, ended := make(chan sample.Sample, 10_000), make(chan struct{})
	go func() {
		defer close(ended)
		l.Run(t.Context(), func(s sample.Sample) { samples <- s })
	}()
	t.Cleanup(func() { <-ended })
	return func(wanted func(sample.Sample) bool) sample.Sample {
		t.Helper()
		for timeout := time.After(30 * time.Second); ; {
			select {
			case s := <-samples:
				if wanted(s) {
					return s
				}
			case <-timeout:
				t.Fatal("the sample never came")
			}
		}
	}
}

func isStart(s sample.Sample) bool { return s.Start != nil }

func TestTargets(t *testing.T) {
	got, err := ParseTargets([]string{"ssh://a", "SSH://a/", "ssh://me@corp@b:2222", "ssh://[::1]:22", "ssh://c:1", "ssh://u@c:2", "ssh://here"}, "here")
	want := []Target{{"a", "", "a", ""}, {"b", "me@corp", "b", "2222"}, {"::1", "", "::1", "22"}, {"c:1", "", "c", "1"}, {"u@c:2", "u", "c", "2"}, {"ssh:here", "", "here", ""}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "-oProxyCommand=true", "-V@a", "a;true", "$(true)", "`true`", "a b", "a%20b", "%2dV", "u%0a@a", "u'@a", "@a",
		"a:0", "a:65536", "a:-1", "a/path", "a?x", "a#x", "u:hunter2@a", "[::1%25;true]", "a\n", "a|b", "a&b"} {
		if got, err := ParseTargets([]string{"ssh://" + bad}, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, %v", bad, got, err)
		}
	}
}

func TestScriptsSuitEveryLoginShell(t *testing.T) {
	if strings.ContainsAny(runScript+installScript, "'\n\\!") {
		t.Error("a script holds a character that csh or fish reads inside single quotes")
	}
}

func TestSamplesComeAfterABannerUnderOurName(t *testing.T) {
	_, options := machine(t, `head -c 9000 /dev/zero; printf 'Welcome!\n{"sample":{}}\nno newline'`, true)
	l := connect(t, options)
	if version, err := l.Opened(); version != "9.9" {
		t.Fatal(version, err)
	}
	if s := follow(t, l)(isStart); s.Host != "far" || s.Start.Interval != options.Interval || s.Start.Version != "9.9" {
		t.Errorf("got %+v, %+v", s, s.Start)
	}
}

func TestClockThatJumpsIsPutRight(t *testing.T) {
	for _, jump := range []string{"5h", "-5h"} {
		_, options := machine(t, "export FAKE_SKEW="+jump, true)
		s := follow(t, connect(t, options))(func(s sample.Sample) bool { return s.Death != nil })
		if time.Since(s.Time).Abs() > time.Minute || s.Time.Sub(s.Death.At) != time.Minute {
			t.Errorf("after %s: read at %v, died at %v", jump, s.Time, s.Death.At)
		}
	}
}

func TestBacklogIsNoJump(t *testing.T) {
	var n line
	if n.checkClocks(time.Now().Add(-time.Hour), time.Hour); n.skew != 0 {
		t.Errorf("a sample that waited an hour gave a skew of %v", n.skew)
	}
}

func TestSkewFollowsPongsButNotTheirJitter(t *testing.T) {
	var n line
	n.compare(time.Now().Add(-3*time.Second), 8*time.Second)
	if n.skew != 0 {
		t.Errorf("a slow trip gave a skew of %v", n.skew)
	}
	n.compare(time.Now().Add(-time.Hour), time.Millisecond)
	first := n.skew
	n.compare(time.Now().Add(-time.Hour+50*time.Millisecond), time.Millisecond)
	if first.Round(time.Minute) != time.Hour || n.skew != first {
		t.Errorf("skew was %v, then %v", first, n.skew)
	}
}

func TestCancelledCallKeepsItsResult(t *testing.T) {
	_, options := machine(t, "", true)
	l := connect(t, options)
	follow(t, l)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []int
	result, err := Call[int, int, string](ctx, l, "count", 3, func(i int) {
		if seen = append(seen, i); i == 2 {
			cancel()
		}
	})
	if result != "kept" || !errors.Is(err, context.Canceled) || !slices.Equal(seen, []int{0, 1, 2}) {
		t.Errorf("got %q, %v after %v", result, err, seen)
	}
	if _, err := Call[int, int, int](t.Context(), l, "later", 0, nil); err == nil || !strings.Contains(err.Error(), "--install") {
		t.Errorf("an unknown call gave %v", err)
	}
}

func TestDropFailsCallsThenReconnects(t *testing.T) {
	_, options := machine(t, "", true)
	l := connect(t, options)
	next := follow(t, l)
	next(isStart)
	if _, err := Call[int, int, int](t.Context(), l, "exit", 0, nil); !errors.Is(err, ErrDown) {
		t.Errorf("the call gave %v", err)
	}
	next(func(s sample.Sample) bool { return s.Link != nil && s.Link.Problem != "" })
	next(func(s sample.Sample) bool { return s.Tick != nil && s.Host == "far" })
	next(isStart)
}

func TestProblemsNameTheWayOut(t *testing.T) {
	const otherPlatform = `printf '#!/bin/sh\necho Plan9 mips' >$HOME/uname; chmod +x $HOME/uname`
	notLlmtop := filepath.Join(t.TempDir(), "other")
	_ = os.WriteFile(notLlmtop, []byte("#!/bin/sh\necho hello\n"), 0o600)
	for _, c := range []struct {
		prelude    string
		install    bool
		from, want string
		unfit      bool
	}{
		{"", false, "", "not installed there: add --install to", true},
		{otherPlatform, false, "", "--from FILE, with a build for plan9/mips", true},
		{otherPlatform, true, "", "it is plan9/mips", true},
		{"", true, notLlmtop, "does not run there", true},
		{"touch $HOME/.local", true, "", "cannot write", true},
		{"echo '@llmtop agent 3 7.0'; exit", false, "", "llmtop 7.0 there speaks protocol 3", true},
		{"exec yes", false, "", "prints without end", true},
		{"echo 'ssh: connect to host far port 22: Connection refused' >&2; exit 255", false, "", "Connection refused", false},
	} {
		home, options := machine(t, c.prelude, false)
		options.Install, options.From = c.install, c.from
		_, err := connect(t, options).Opened()
		left, _ := os.ReadDir(home + "/.local/bin")
		if err == nil || !strings.Contains(err.Error(), c.want) || Unfit(err) != c.unfit || len(left) > 0 {
			t.Errorf("%q gave %v and left %v, want %q", c.prelude, err, left, c.want)
		}
	}
}

func TestInstallThenWatch(t *testing.T) {
	home, options := machine(t, "", false)
	options.Install = true
	follow(t, connect(t, options))(isStart)
	if left, _ := os.ReadDir(home + "/.local/bin"); len(left) != 1 || left[0].Name() != "llmtop" {
		t.Errorf("installed %v", left)
	}
}

func TestPromptsAreAllowedOnlyAfterAQuietTryFails(t *testing.T) {
	home, options := machine(t, `case "$*" in *BatchMode=yes*) echo quiet >>$HOME/tries; echo 'Permission denied' >&2; exit 255;; esac; echo asking >>$HOME/tries`, true)
	_, err := connect(t, options).Opened()
	if tries, _ := os.ReadFile(home + "/tries"); err != nil || string(tries) != "quiet\nasking\n" {
		t.Errorf("tried %q, and got %v", tries, err)
	}
}

func TestLoginThatHangsIsGivenUp(t *testing.T) {
	defer func(quiet, asking time.Duration) { quietLogin, askingLogin = quiet, asking }(quietLogin, askingLogin)
	quietLogin, askingLogin = 100*time.Millisecond, 200*time.Millisecond
	for prelude, install := range map[string]bool{
		"exec sleep 600":                          false,
		"while echo wait; do sleep 0.02; done":    false,
		"echo '@llmtop platform'; exec sleep 600": true,
	} {
		_, options := machine(t, prelude, false)
		var shown strings.Builder
		options.Messages, options.Install = &shown, install
		options.From, _ = os.Executable()
		if _, err := connect(t, options).Opened(); !errors.Is(err, errSilent) || !strings.Contains(shown.String(), "far: no answer") {
			t.Errorf("%q gave %v, and showed %q", prelude, err, shown.String())
		}
	}
}

func TestPromptsShowNoEscapesAndSuitAnyHostName(t *testing.T) {
	_, options := machine(t, `case "$*" in *BatchMode=yes*) echo 'me@resolver: Permission denied' >&2; exit 255;; esac; printf 'a\033]0;b\007\r\n' >&2; exit 1`, true)
	var shown strings.Builder
	options.Messages = &shown
	if connect(t, options); shown.String() != "a]0;b\n" {
		t.Errorf("the second try showed %q", shown.String())
	}
}

func TestAnswersAreCleanedAndOneTooLongKeepsTheLink(t *testing.T) {
	_, options := machine(t, "", true)
	l := connect(t, options)
	follow(t, l)
	if _, err := Call[int, int, string](t.Context(), l, "long", maxLine, nil); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("a long answer gave %v", err)
	}
	if advice, err := Call[int, int, string](t.Context(), l, "long", 600, nil); len(advice) != 600 {
		t.Errorf("of 600 characters, %d came, and %v", len(advice), err)
	}
	got, err := Call[map[string]string, int, map[string]string](t.Context(), l, "echo", map[string]string{"k\x1b[2J": "v\a"}, nil)
	if len(got) != 1 || got["k"] != "v" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRetriesSlowDown(t *testing.T) {
	closed := errors.New("the connection closed")
	for _, c := range []struct {
		err        error
		last, want time.Duration
	}{
		{closed, 0, time.Second}, {closed, 2 * time.Second, 4 * time.Second}, {closed, 3 * time.Minute, 8 * time.Second},
		{errors.New("me@far: Permission denied (publickey)"), 0, 3 * time.Minute}, {unfit{errors.New("not installed")}, 0, time.Minute},
	} {
		if got := retryAfter(c.err, c.last); got != c.want {
			t.Errorf("%v after %v: %v, want %v", c.err, c.last, got, c.want)
		}
	}
}

func TestUnknownHostKeyNamesTheWayOut(t *testing.T) {
	_, options := machine(t, "echo 'Host key verification failed.' >&2; exit 255", false)
	if s := follow(t, connect(t, options))(func(s sample.Sample) bool { return s.Link != nil }); !strings.Contains(s.Link.Problem, "accept its key") {
		t.Errorf("the problem is %q", s.Link.Problem)
	}
}

package live

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// askThrice sends short requests, and waits until llmtop has taken them in.
func askThrice(t *testing.T, server *lab.Server, w *lab.Watch) (tokens int64) {
	t.Helper()
	for seed := range uint64(3) {
		tokens += int64(server.Generate(t, lab.Request{Tokens: 30, Prompt: lab.Prompt(6, seed)}).Wait(t))
	}
	settled(t, w)
	return tokens
}

func TestLogThatChangesUnderItsServerLosesNoRequest(t *testing.T) {
	t.Parallel()
	changes := map[string]func(path string) error{
		"renamed":   func(path string) error { return os.Rename(path, path+".1") },
		"removed":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"flooded": func(path string) error {
			f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			defer f.Close()
			_, err = f.Write(bytes.Repeat([]byte("\x1b[2J\xff noise, noise and more noise\n"), 1<<19))
			return err
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama})
			w := lab.NewUser(t).Watch(t, server.URL)
			w.UntilState(t, monitor.Idle)
			want := askThrice(t, server, w)
			lab.Check(t, change(server.LogPath))
			settled(t, w)
			want += askThrice(t, server, w)
			// A flood takes time to read, and meanwhile the slots give an estimate.
			if last := only(t, w.Next(t)); name == "flooded" && slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
				if got := value(last.GeneratedTokens); got < want/2 || got > want+want/10 {
					t.Errorf("generated_tokens is about %d for %d", got, want)
				}
				return
			}
			checkExact(t, w, want, 6)
		})
	}
}

func checkExact(t *testing.T, w *lab.Watch, tokens int64, rows int) {
	t.Helper()
	last := only(t, w.Next(t))
	if got := value(last.GeneratedTokens); got != tokens || slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
		t.Errorf("generated_tokens is %d for %d, with the estimates %v", got, tokens, last.Estimated)
	}
	if got := len(run{watch: w}.ended()); got != rows {
		t.Errorf("%d rows for %d requests", got, rows)
	}
}

func TestLogIsFoundHoweverItIsKept(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]string{
		"JSON":    "--log-jsonl",
		"colours": "--log-colors on",
		"a flag":  "--log-file own.log >/dev/null 2>&1",
		"tee":     "2>&1 | tee copy.log >/dev/null",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := strconv.Itoa(lab.FreePort(t))
			args := []string{"sh", "-c", `"$0" -m "$1" --port "$2" -t 1 ` + ending, lab.NewestLlama.Path(t), lab.Tiny.Path(t), port}
			server := &lab.Server{Process: lab.Start(t, lab.Command{Args: args}), Client: &lab.Client{URL: "http://127.0.0.1:" + port}}
			server.WaitReady(t)
			w := lab.NewUser(t).Watch(t, server.URL)
			w.UntilState(t, monitor.Idle)
			checkExact(t, w, askThrice(t, server, w), 3)
		})
	}
}

// hungMount is a FUSE file system whose daemon never answers.
func hungMount(t *testing.T) (dir string) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		t.Skip("a hung mount takes FUSE:", err)
	}
	dir = t.TempDir()
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device.Fd())
	lab.Check(t, unix.Mount("hung", dir, "fuse", 0, options))
	t.Cleanup(func() {
		device.Close()
		lab.Check(t, unix.Unmount(dir, unix.MNT_DETACH))
	})
	return dir
}

func TestLogOnAHungMountCostsOnlyItsOwnFigures(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"--metrics"}, NoLog: true})
	w := lab.NewUser(t).Watch(t, "--log", filepath.Join(hungMount(t), "server.log"), server.URL)
	w.UntilState(t, monitor.Idle)
	want := askThrice(t, server, w)
	if got := value(only(t, w.Next(t)).GeneratedTokens); got != want {
		t.Errorf("generated_tokens is %d, the client received %d", got, want)
	}
	server.Kill()
	w.UntilState(t, monitor.Down)
}

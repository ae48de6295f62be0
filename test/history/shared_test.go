package history

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func generating(s monitor.Server) bool { return s.DecodeTokS != nil && *s.DecodeTokS > 0 }

// counted is a mock server that counts how often its slots are read.
func counted(t *testing.T, model string) (url string, polls *atomic.Int64) {
	polls, mock := new(atomic.Int64), lab.MockLlama(model)
	return lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slots" {
			polls.Add(1)
		}
		mock.ServeHTTP(w, r)
	})), polls
}

func models(s monitor.Snapshot) (names []string) {
	for _, e := range s.Servers {
		if e.Model != nil {
			names = append(names, *e.Model)
		}
	}
	slices.Sort(names)
	return names
}

// Build 9222 notices that a caller has gone only in a second in which nobody asks it anything.
func TestAbandonedRequestIsCancelledUnderServeAndTheScreen(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	server := lab.StartLlama(t, lab.Options{Release: lab.Llama9222, Model: lab.Small, Args: []string{"--metrics", "-np", "1", "-c", "32768"}})
	first, metrics := serve(t, u, "--interval", "1250ms", server.URL)
	time.Sleep(600 * time.Millisecond) // so that two collectors would be out of step
	screen := terminal.Run(t, u.Command(t, server.URL)).See(`llama-server.* idle`)
	abandoned := server.Generate(t, lab.Request{Tokens: 30000, Whole: true})
	screen.See(`llama-server.* busy`)
	lab.Until(t, "serve to see it", func() bool { return strings.Contains(metrics(), `state="busy"} 1`) })
	abandoned.Cancel()
	lab.Until(t, "the server to cancel it", func() bool { return strings.Contains(server.Log(), "cancel task") })
	screen.See(`llama-server.* idle`)

	first.Stop(t, syscall.SIGTERM)
	server.Generate(t, lab.Request{Tokens: 30000})
	screen.See(`llama-server.* busy`).Press("q").Exits(0)
}

func TestRequestsReachAGuestAndAreRecordedOnceAcrossATakeover(t *testing.T) {
	t.Parallel()
	u, server := lab.NewUser(t), lab.StartLlama(t, lab.Options{Release: lab.Llama9222})
	first, _ := serve(t, u, server.URL)
	second, metrics := serve(t, u, server.URL)
	w := u.Watch(t, "--interval", round.String(), server.URL)
	w.Next(t)
	var sent []int64
	send := func(tokens int) {
		sent = append(sent, int64(server.Generate(t, lab.Request{Tokens: tokens}).Wait(t)))
		w.Until(t, "the request", func(s monitor.Snapshot) bool {
			return slices.ContainsFunc(live.Ended(s.Requests), func(r monitor.Request) bool { return maybe.Value(r.GenTokens) == int64(tokens) })
		})
	}
	send(21) // each is over within a round, so only the log tells of it
	send(22)
	endless := server.Generate(t, lab.Request{Tokens: 30000})
	w.Until(t, "this test as a caller", func(s monitor.Snapshot) bool {
		return slices.ContainsFunc(s.Requests, func(r monitor.Request) bool {
			return !r.State.Ended() && r.Caller != nil && maybe.Value(r.Caller.Address) == "127.0.0.1"
		})
	})
	first.Stop(t, syscall.SIGTERM)
	lab.Until(t, "a second recording", func() bool { return len(recordings(u)) == 2 })
	w.Fresh(t)
	w.UntilServer(t, "the same request from the new collector", generating)
	endless.Cancel()
	w.UntilState(t, monitor.Idle)
	send(23)
	lab.Until(t, "serve to be idle", func() bool { return strings.Contains(metrics(), `state="idle"} 1`) })
	w.Stop(t, syscall.SIGTERM)
	second.Stop(t, syscall.SIGTERM)

	var done []int64
	recorded := lines[monitor.Request](t, u.Run(t, "requests", "--json", server.URL))
	for _, r := range recorded {
		if tokens := maybe.Value(r.GenTokens); slices.Contains(sent, tokens) {
			done = append(done, tokens)
		}
	}
	if !slices.Equal(done, sent) || len(recorded) != len(sent)+1 {
		t.Errorf("sent %v and a long one, and the history has %s", sent, lab.JSON(recorded))
	}
}

func TestTheSocketIsPrivate(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	folder := fmt.Sprint(u.StateDir, "/run-", os.Geteuid())
	lab.Check(t, os.MkdirAll(folder, 0o700))
	lab.Check(t, os.Chmod(folder, 0o777))
	l, _ := serve(t, u, target)
	sockets, _ := filepath.Glob(folder + "/*.sock")
	if len(sockets) != 1 {
		t.Fatalf("the sockets are %v", sockets)
	}
	for path, want := range map[string]os.FileMode{folder: 0o700, sockets[0]: 0o600} {
		info, err := os.Stat(path)
		lab.Check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s is %v", path, info.Mode())
		}
	}
	l.Stop(t, syscall.SIGTERM)
	if left, _ := filepath.Glob(folder + "/*"); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestEachSeesItsOwnServersAndTheHistoryHasTheRecordedOnesOnce(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	common, polls := counted(t, "common")
	private, _ := counted(t, "private")
	other, _ := counted(t, "other")
	w := u.Watch(t, common, private)
	w.Until(t, "both servers", func(s monitor.Snapshot) bool { return len(models(s)) == 2 })
	first, _ := serve(t, u, common)
	second, metrics := serve(t, u, common, other)
	polled, began := polls.Load(), time.Now()
	moves(t, metrics)
	if n, most := polls.Load()-polled, int64(time.Since(began)/time.Second)+1; n > most {
		t.Errorf("three llmtops asked %d times in %v", n, time.Since(began))
	}
	if page := metrics(); strings.Contains(page, "private") || !strings.Contains(page, `model="other"`) {
		t.Errorf("the second serve shows\n%s", page)
	}
	if got := models(w.Fresh(t)); !slices.Equal(got, []string{"common", "private"}) {
		t.Errorf("watch shows %v", got)
	}
	// Nothing has ended, so what is read here was held back until the reader asked.
	all := replayed(t, u)
	if got := models(all[len(all)-1]); !slices.Equal(got, []string{"common", "other"}) {
		t.Errorf("the history has %v", got)
	}
	if span := all[len(all)-1].Time.Sub(all[0].Time); len(all) > int(span/round)+5 {
		t.Errorf("%d snapshots in %v", len(all), span)
	}
	for _, l := range []*lab.Llmtop{first, second} {
		if r := l.Stop(t, syscall.SIGTERM); strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("serve said %q", r.Stderr)
		}
	}
	w.Fresh(t)
	for _, s := range w.Seen {
		if len(s.Events) > 0 {
			t.Errorf("the others' coming and going raised %+v", s.Events)
		}
	}
}

func TestASuspendedCollectorIsReplacedAndThenJoins(t *testing.T) {
	t.Parallel()
	u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
	first, firstMetrics := serve(t, u, target)
	lab.Check(t, syscall.Kill(first.PID, syscall.SIGSTOP))
	second, _ := serve(t, u, target)
	if pid, _ := history.Holder(u.StateDir + "/history"); pid != second.PID {
		t.Errorf("pid %d records, not %d", pid, second.PID)
	}
	lab.Check(t, syscall.Kill(first.PID, syscall.SIGCONT))
	moves(t, firstMetrics)
	lab.Until(t, "the first to record by way of the second", func() bool {
		return strings.Contains(firstMetrics(), `llmtop_source_up{source="history"} 1`)
	})
}

func TestASweepThroughAnothersCollectorIsMarkedThere(t *testing.T) {
	t.Parallel()
	u, server := lab.NewUser(t), lab.StartLlama(t, lab.Options{Args: []string{"--metrics", "--api-key", "hunter2"}})
	w := u.Watch(t, "--api-key", "hunter2", server.URL)
	w.Next(t)
	sweep := u.Start(t, "bench", "--api-key", "hunter2", "--preset", "load", "--users", "1", "--duration", "1m", server.URL)
	w.UntilServer(t, "the sweep", func(s monitor.Server) bool { return s.Sweeping && s.State == monitor.Busy })
	sweep.Stop(t, syscall.SIGKILL)
	w.UntilServer(t, "its mark to go with it", func(s monitor.Server) bool { return !s.Sweeping })
}

func TestEveryEndingWritesTheRecording(t *testing.T) {
	t.Parallel()
	for name, wantCode := range map[string]int{"a closed pipe": 141, "a signal while output is blocked": 130} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, target := lab.NewUser(t), lab.Serve(t, lab.MockLlama("m"))
			reader, writer, err := os.Pipe()
			lab.Check(t, err)
			defer reader.Close()
			defer writer.Close()
			cmd := u.Command(t, "watch", "--json", "--interval", "100ms", "--record", "f.gz", target)
			cmd.Stdout = writer
			lab.Check(t, cmd.Start())
			_, err = bufio.NewReader(reader).ReadString('\n')
			lab.Check(t, err)
			if wantCode == 141 {
				reader.Close()
			} else {
				go func() { _, _ = writer.Write(make([]byte, 1<<20)) }()
				awaitFull(t, writer)
				lab.Check(t, cmd.Process.Signal(syscall.SIGTERM))
			}
			_ = cmd.Wait() // the code is checked
			if code := cmd.ProcessState.ExitCode(); code != wantCode || len(replayed(t, u, "f.gz")) == 0 {
				t.Errorf("it ended with %d, or recorded nothing", code)
			}
		})
	}
}

// awaitFull returns once a pipe has had no room for some rounds.
func awaitFull(t *testing.T, pipe *os.File) {
	lab.Until(t, "the pipe to be full", func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLOUT}}, 500)
		return ready == 0
	})
}

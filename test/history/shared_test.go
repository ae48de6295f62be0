package history

import (
	"bufio"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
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
func TestAbandonedRequestIsCancelledWithTwoWatching(t *testing.T) {
	u := lab.NewUser(t)
	server := lab.StartLlama(t, lab.Options{Release: lab.Llama9222, Model: lab.Small, Args: []string{"--metrics", "-np", "1", "-c", "32768"}})
	first, _ := serve(t, u, "--interval", "1250ms", server.URL)
	time.Sleep(600 * time.Millisecond) // so that two collectors would be out of step
	w := u.Watch(t, server.URL)
	stream := server.Generate(t, lab.Request{Tokens: 30000, Whole: true})
	w.UntilServer(t, "tokens", generating)
	stream.Cancel()
	before := len(w.Seen)
	w.UntilState(t, monitor.Idle)
	if rounds := len(w.Seen) - before; rounds > 10 || !strings.Contains(server.Log(), "cancel task") {
		t.Errorf("the server went on for %d rounds, or never cancelled the task", rounds)
	}

	first.Stop(t, syscall.SIGTERM)
	server.Generate(t, lab.Request{Tokens: 30000})
	w.UntilServer(t, "tokens, with the first llmtop gone", generating)
}

func TestEachSeesItsOwnServersAndTheHistoryHasTheRecordedOnesOnce(t *testing.T) {
	u := lab.NewUser(t)
	common, polls := counted(t, "common")
	private, _ := counted(t, "private")
	other, _ := counted(t, "other")
	w := u.Watch(t, common, private)
	w.Next(t)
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
	u, server := lab.NewUser(t), lab.StartLlama(t, lab.Options{Args: []string{"--metrics", "--api-key", "hunter2"}})
	w := u.Watch(t, "--api-key", "hunter2", server.URL)
	w.Next(t)
	sweep := u.Start(t, "bench", "--api-key", "hunter2", "--preset", "load", "--users", "1", "--duration", "1m", server.URL)
	w.UntilServer(t, "the sweep", func(s monitor.Server) bool { return s.Sweeping && s.State == monitor.Busy })
	sweep.Stop(t, syscall.SIGKILL)
	w.UntilServer(t, "its mark to go with it", func(s monitor.Server) bool { return !s.Sweeping })
}

func TestEveryEndingWritesTheRecording(t *testing.T) {
	for name, wantCode := range map[string]int{"a closed pipe": 141, "a signal while output is blocked": 130} {
		t.Run(name, func(t *testing.T) {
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

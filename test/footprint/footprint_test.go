//go:build linux

// Package footprint measures what llmtop costs, beside btop in the same run.
package footprint

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"llmtop/test/lab"
)

var span = flag.Duration("span", time.Minute, "how long each measurement runs")

const (
	// warmUp lets start-up costs pass.
	warmUp = 10 * time.Second
	// bystanders is about the number of processes on a desktop.
	bystanders = 300
)

// terminal is a program on a terminal of 120×40.
type terminal struct {
	pid     int
	written atomic.Int64
	// shown gets the time from the start until the awaited text was written.
	shown chan time.Duration
	stop  func()
}

func open(b *testing.B, cmd *exec.Cmd, awaited string) *terminal {
	b.Helper()
	cmd.SysProcAttr.Setpgid = false
	began := time.Now()
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 120, Rows: 40})
	lab.Check(b, err)
	t := &terminal{pid: cmd.Process.Pid, shown: make(chan time.Duration, 1)}
	t.stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		screen.Close()
	}
	b.Cleanup(t.stop)
	go func() {
		var start []byte
		for buf, waiting := make([]byte, 1<<16), true; ; {
			n, err := screen.Read(buf)
			if err != nil {
				return
			}
			t.written.Add(int64(n))
			if waiting {
				start = append(start, buf[:n]...)
				if waiting = !bytes.Contains(start, []byte(awaited)); !waiting {
					t.shown <- time.Since(began)
				}
			}
		}
	}()
	return t
}

func (t *terminal) waitShown(b *testing.B) time.Duration {
	b.Helper()
	select {
	case took := <-t.shown:
		return took
	case <-time.After(lab.Patience):
		b.Fatal("the screen never showed what was awaited")
		return 0
	}
}

// newUser has llmtop as it is shipped, and a terminal with true colour, as btop assumes.
func newUser(b *testing.B) *lab.User {
	user := lab.NewUser(b)
	user.Binary, user.Env = install(b, user.Home), append(user.Env, "COLORTERM=truecolor")
	return user
}

// install copies llmtop a piece at a time, as a package manager does, and did for btop. The linker's own output
// lies in the page cache in pieces of up to 2 MiB, each of which counts as resident once a byte of it is used.
func install(b *testing.B, dir string) string {
	binary, err := os.ReadFile(lab.PlainBinary(b))
	lab.Check(b, err)
	file, err := os.OpenFile(filepath.Join(dir, "llmtop"), os.O_WRONLY|os.O_CREATE, 0o755)
	lab.Check(b, err)
	for piece := range slices.Chunk(binary, 32<<10) {
		_, err := file.Write(piece)
		lab.Check(b, err)
	}
	lab.Check(b, file.Close())
	return file.Name()
}

// btop has its default layout, and llmtop's interval.
func btop(b *testing.B) *terminal {
	user := newUser(b)
	user.Binary = lab.Program(b, "btop")
	dir := filepath.Join(filepath.Dir(user.ConfigDir), "btop")
	lab.Check(b, os.MkdirAll(dir, 0o700))
	lab.Check(b, os.WriteFile(filepath.Join(dir, "btop.conf"), []byte("update_ms = 1250\n"), 0o600))
	return open(b, user.Command(b), "Total:")
}

// cpu is a process's time on a core. Unlike /proc/PID/stat, it is not rounded to 10 ms.
func cpu(b *testing.B, pid int) time.Duration {
	b.Helper()
	const processClock = 2 // as clock_getcpuclockid makes it
	var t unix.Timespec
	lab.Check(b, unix.ClockGettime(int32(^pid<<3|processClock), &t))
	return time.Duration(t.Nano())
}

func peakMiB(b *testing.B, pid int) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	lab.Check(b, err)
	return kib / 1024
}

// cost is what a program takes in the steady state.
type cost struct{ corePercent, bytesPerSecond, peakMiB float64 }

// measure watches all the programs through the same span.
func measure(b *testing.B, terminals ...*terminal) []cost {
	time.Sleep(warmUp)
	costs := make([]cost, len(terminals))
	read := func(sign float64) {
		for i, t := range terminals {
			costs[i].corePercent += sign * 100 * cpu(b, t.pid).Seconds() / span.Seconds()
			costs[i].bytesPerSecond += sign * float64(t.written.Load()) / span.Seconds()
			costs[i].peakMiB = peakMiB(b, t.pid)
		}
	}
	read(-1)
	time.Sleep(*span)
	read(+1)
	b.ReportMetric(0, "ns/op")
	return costs
}

func (c cost) report(b *testing.B, name string) {
	b.ReportMetric(c.corePercent, name+"-%core")
	b.ReportMetric(c.bytesPerSecond, name+"-B/s")
	b.ReportMetric(c.peakMiB, name+"-MiB")
}

func compare(b *testing.B, llmtop *terminal) {
	peer := btop(b)
	llmtop.waitShown(b)
	peer.waitShown(b)
	costs := measure(b, llmtop, peer)
	costs[0].report(b, "llmtop")
	costs[1].report(b, "btop")
	b.ReportMetric(costs[0].corePercent/costs[1].corePercent, "CPU-ratio")
	b.ReportMetric(costs[0].bytesPerSecond/costs[1].bytesPerSecond, "bytes-ratio")
}

// crowd gives the benchmark a process table that is the same on every machine.
func crowd(b *testing.B) {
	// As orphans they are in no server's tree, and end with the namespace.
	lab.Check(b, exec.CommandContext(b.Context(), "sh", "-c", fmt.Sprintf("for i in $(seq %d); do sleep 3600 & done", bystanders)).Run())
}

// BenchmarkBusyServer runs llmtop with no arguments: it finds the server, and records.
func BenchmarkBusyServer(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	crowd(b)
	server := lab.StartLlama(b, lab.Options{Model: lab.Small, Args: []string{"--metrics", "-np", "4", "-c", "8192"}})
	for seed := range uint64(2) {
		go func() {
			for ; b.Context().Err() == nil; seed += 2 {
				stream := server.Generate(b, lab.Request{Tokens: 400, Prompt: lab.Prompt(50, seed)})
				for !stream.Ended() {
					time.Sleep(50 * time.Millisecond)
				}
			}
		}()
	}
	compare(b, open(b, newUser(b).Command(b), "busy"))
}

// BenchmarkHundredServers watches mocks that all generate.
func BenchmarkHundredServers(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	crowd(b)
	targets := make([]string, 100)
	for i := range targets {
		targets[i] = lab.Serve(b, lab.MockLlama(fmt.Sprint("model-", i)))
	}
	compare(b, open(b, newUser(b).Command(b, targets...), "busy"))
}

// BenchmarkFirstFrame takes the median of 21 starts, with ten targets that never answer.
func BenchmarkFirstFrame(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	crowd(b)
	targets := make([]string, 10)
	for i := range targets {
		targets[i] = lab.Serve(b, lab.Hang)
	}
	user := newUser(b)
	for name, start := range map[string]func() *terminal{
		"llmtop": func() *terminal { return open(b, user.Command(b, targets...), "quit") },
		"btop":   func() *terminal { return btop(b) },
	} {
		took := make([]time.Duration, 21)
		for i := range took {
			t := start()
			took[i] = t.waitShown(b)
			t.stop()
		}
		slices.Sort(took)
		b.ReportMetric(1000*took[len(took)/2].Seconds(), name+"-ms")
		b.ReportMetric(1000*took[len(took)-1].Seconds(), name+"-worst-ms")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkCostToServer compares idle servers, where generating does not hide the
// polls' cost. Behind a proxy llmtop cannot see that one is idle, so it asks each round.
func BenchmarkCostToServer(b *testing.B) {
	names := []string{"unwatched", "local", "polled"}
	var servers []*lab.Server
	var processes []*terminal
	for range names {
		server := lab.StartLlama(b, lab.Options{Args: []string{"--metrics", "-np", "4"}})
		var streams []*lab.Stream
		for seed := range uint64(4) { // a slot that was used has more to tell
			streams = append(streams, server.Generate(b, lab.Request{Tokens: 200, Prompt: lab.Prompt(50, seed)}))
		}
		for _, stream := range streams {
			stream.Wait(b)
		}
		servers, processes = append(servers, server), append(processes, &terminal{pid: server.PID})
	}
	polled, err := url.Parse(servers[2].URL)
	lab.Check(b, err)
	proxy := httputil.NewSingleHostReverseProxy(polled)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	newUser(b).Watch(b, servers[1].URL, lab.Serve(b, proxy)).Next(b)
	for i, c := range measure(b, processes...) {
		b.ReportMetric(c.corePercent, names[i]+"-%core")
	}
}

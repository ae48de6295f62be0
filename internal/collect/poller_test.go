package collect

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/collect/schedule"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// rig is a collector whose rounds the test makes.
type rig struct {
	*Collector
	poller *poller

	mu   sync.Mutex
	sent []sample.Sample
}

func newRig(t *testing.T) *rig {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	r := &rig{Collector: New(Config{Engines: all.Engines()})}
	r.poller = &poller{collector: r.Collector, server: &server{key: "s"}}
	r.setEmit(func(s sample.Sample) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sent = append(r.sent, s)
	})
	return r
}

func (r *rig) poll(t *testing.T, at discover.Location) sample.Status {
	var round crash.Group
	r.poller.poll(t.Context(), poll{at, &round})
	round.Wait()
	return r.poller.status
}

func (r *rig) count(is func(sample.Sample) bool) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sent {
		if is(s) {
			n++
		}
	}
	return n
}

// shell starts a process that stands for a server's. It rests until tell has it run a command.
func shell(t *testing.T) (pid int, tell func(command string)) {
	cmd := exec.Command("sh")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		fmt.Fprintln(in, "kill $! 2>/dev/null; exit")
		_ = cmd.Wait() // it fails where there was nothing to kill
	})
	lines := bufio.NewScanner(out)
	tell = func(command string) {
		fmt.Fprintln(in, command+"\necho")
		lines.Scan()
	}
	tell("")
	return cmd.Process.Pid, tell
}

// burn is a command that takes a shell some tens of milliseconds.
const burn = `i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done`

// untilAtRest waits until a shell is blocked on its next command.
func untilAtRest(t *testing.T, pid int) {
	lab.Until(t, "the shell to rest", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return bytes.Contains(stat, []byte(") S "))
	})
}

func locationOf(t *testing.T, engine engines.Engine, pid int, handler http.HandlerFunc) discover.Location {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return discover.Location{Main: &discover.Process{Process: probe.Process{PID: pid}, Engine: engine}, PIDs: []int{pid}, Endpoint: engines.Endpoint{URL: server.URL}}
}

func TestRunnerThatStartsDuringThePollIsNotLost(t *testing.T) {
	for starts, want := range map[bool]sample.Health{true: sample.Loading, false: sample.Down} {
		r := newRig(t)
		pid, tell := shell(t)
		at := locationOf(t, ollama.Engine{}, pid, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/api/show" && starts {
				tell("sleep 600 &")
			}
			fmt.Fprint(w, `{"models":[{"name":"m","digest":"1"}],"modelfile":"FROM /blobs/1\n"}`)
		})
		if got := r.poll(t, at).Models[0].Health; got != want {
			t.Errorf("a runner starts: %v; the model is %s, want %s", starts, got, want)
		}
	}
}

func TestRunnerThatHasJustEndedIsNoLoad(t *testing.T) {
	r := newRig(t)
	pid, _ := shell(t)
	at := locationOf(t, ollama.Engine{}, pid, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"models":[]}`) })
	at.Workers = []*discover.Process{{Process: probe.Process{PID: 1 << 30}}}
	if got := r.poll(t, at).Health; got != sample.Ready {
		t.Errorf("it is %s", got)
	}
}

// Asking for /slots starts a server's wait for sleep afresh.
func TestOurOwnQuestionIsNotTakenForWork(t *testing.T) {
	r := newRig(t)
	pid, tell := shell(t)
	var readings atomic.Int64
	at := locationOf(t, llama.Engine{}, pid, func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/props":
			tell(burn)
			fmt.Fprint(w, `{"default_generation_settings":{},"model_alias":"m","endpoint_slots":true,"endpoint_metrics":false}`)
		case "/slots":
			readings.Add(1)
			fmt.Fprint(w, `[{"id":0}]`)
		}
	})
	for range 3 {
		r.poller.asked.AskedAt = time.Now().Add(-2 * schedule.Heartbeat)
		r.poll(t, at)
	}
	if n := readings.Load(); n != 1 {
		t.Errorf("an idle server was read %d times", n)
	}
}

// A busy virtual machine now and then charges an idle runner's timer with milliseconds.
func TestServerIsNotAskedWhenOnlyItsRunnerStirs(t *testing.T) {
	r := newRig(t)
	pid, tellServer := shell(t)
	runner, tellRunner := shell(t)
	var lists atomic.Int64
	at := locationOf(t, ollama.Engine{}, pid, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/api/ps" {
			lists.Add(1)
		}
		fmt.Fprint(w, `{"models":[{"name":"m","digest":"1"}],"modelfile":"FROM /blobs/1\n"}`)
	})
	_, port := listenHere(t)
	at.PIDs = append(at.PIDs, runner)
	at.Workers = []*discover.Process{{Process: probe.Process{PID: runner}, Launch: engines.Launch{Port: port, File: "/blobs/1", Meter: engines.MeterSegments}}}
	listsAfter := func(tell func(string)) int64 {
		before := lists.Load()
		tell(burn)
		r.poller.asked.AskedAt = time.Now().Add(-time.Minute)
		r.poll(t, at)
		return lists.Load() - before
	}
	untilAtRest(t, pid)
	r.poll(t, at)
	if n := listsAfter(tellRunner); n != 0 {
		t.Errorf("a server that has not run was asked %d times", n)
	}
	if n := listsAfter(tellServer); n != 1 {
		t.Errorf("a server that has run was asked %d times", n)
	}
}

func TestWorkIsReadInTheRoundThatSeesItsCPUTime(t *testing.T) {
	r := newRig(t)
	pid, tell := shell(t)
	var readings atomic.Int64
	at := locationOf(t, llama.Engine{}, pid, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slots" {
			readings.Add(1)
			fmt.Fprint(w, `[{"id":0}]`)
			return
		}
		fmt.Fprint(w, `{"default_generation_settings":{},"model_alias":"m","endpoint_slots":true,"endpoint_metrics":false}`)
	})
	untilAtRest(t, pid)
	r.pollSoon(t, at)
	r.pollSoon(t, at)
	idle := readings.Load()
	tell(burn)
	r.pollSoon(t, at)
	if idle != 1 || readings.Load() != 2 {
		t.Errorf("%d readings in two idle rounds, and %d after work", idle, readings.Load()-idle)
	}
}

func TestOldBuildsHintComesInTheSecondRound(t *testing.T) {
	r := newRig(t)
	pid, _ := shell(t)
	at := locationOf(t, llama.Engine{}, pid, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/props" {
			w.WriteHeader(http.StatusNotImplemented)
		}
		fmt.Fprint(w, `{"default_generation_settings":{},"model_alias":"m"}`)
	})
	r.poll(t, at)
	if m := r.poll(t, at).Models[0]; m.Metered || len(m.Notes) != 1 {
		t.Errorf("%+v", m)
	}
}

func listenHere(t *testing.T) (net.Listener, int) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l, discover.AddressOf("http://" + l.Addr().String()).Port
}

func TestRefusalIsALoadOnlyUntilTheServerListens(t *testing.T) {
	closed, _ := listenHere(t)
	closed.Close()
	for listens, want := range map[bool]sample.Health{false: sample.Loading, true: sample.Down} {
		at := discover.Location{Main: &discover.Process{Engine: llama.Engine{}}, Listens: listens, Endpoint: engines.Endpoint{URL: "http://" + closed.Addr().String()}}
		if got := newRig(t).poll(t, at).Health; got != want {
			t.Errorf("it listens elsewhere: %v; it is %s, want %s", listens, got, want)
		}
	}
}

func TestEndedServerKeepsItsRowForARoundHoweverLong(t *testing.T) {
	r := newRig(t)
	s := r.reconcile(t.Context(), []discover.Location{{Key: "8080"}})[0]
	if servers := r.reconcile(t.Context(), nil); len(servers) != 1 || servers[0].location.Problem == "" {
		t.Fatal("it was not shown down")
	}
	s.goneSince = s.goneSince.Add(-keepGoneFor)
	if len(r.reconcile(t.Context(), nil)) != 0 {
		t.Fatal("it is still there")
	}
	r.tell(s, sample.Sample{Found: &sample.Found{Name: "late"}})
	if r.count(func(s sample.Sample) bool { return s.Found != nil && s.Found.Name == "late" }) > 0 {
		t.Error("a poll that was under way brought its row back")
	}
}
